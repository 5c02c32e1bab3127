"""Find a move within a composite one, and plant an error in a move's context."""


def _iter_moves(move):
    yield move
    for callee in move._callees:
        yield from _iter_moves(callee)


def find_move(move, function):
    """Return the first `BoundFunction` of the native `function` that `move` calls."""
    return next(callee for callee in _iter_moves(move) if callee.function is function)


def patch_context(monkeypatch, function, edit_context):
    """Bind the native `function` to `edit_context(context)` from now on. It still runs compiled."""
    bind = function.bind
    monkeypatch.setattr(function, "bind", lambda context: bind(edit_context(context)))
