"""Import generated source code, with a copy on disk for Numba's cache."""

import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from types import ModuleType

import pytensor


def import_source(name: str, source: str) -> ModuleType:
    """Execute `source` once as the module `name`, which must be unique to that source.

    Numba caches only functions that have a source file. That file is never executed, so if it is
    damaged or cannot be written, the only cost is compilation.
    """
    if name not in sys.modules:
        path = Path(pytensor.config.compiledir, "smoothmix", f"{name}.py")
        with suppress(OSError):
            _update_file(path, source.encode())
        sys.modules[name] = module = ModuleType(name)
        try:
            exec(compile(source, path, "exec"), vars(module))
        except BaseException:
            # An interrupted compilation must not leave a partially initialized module.
            del sys.modules[name]
            raise
    return sys.modules[name]


def _update_file(path: Path, content: bytes) -> None:
    with suppress(OSError):
        if path.read_bytes() == content:
            return
    path.parent.mkdir(parents=True, exist_ok=True)
    # Atomic, since another process may read the file meanwhile.
    with tempfile.TemporaryDirectory(dir=path.parent) as temporary_directory:
        temporary_path = Path(temporary_directory, path.name)
        temporary_path.write_bytes(content)
        temporary_path.replace(path)
