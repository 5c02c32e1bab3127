"""Make booleans count as 0 and 1 in a formula's arithmetic.

In NumPy and pandas `a + b` is a logical or, `-a` a logical not and `exp(a)` a float16. Casting the
columns is not enough: `~a` and `a & b` need booleans, and comparisons create new ones.
"""

import ast
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

# Multiplication is absent, since a logical and equals the product.
_ARITHMETIC_OPERATORS = (
    ast.Add,
    ast.Sub,
    ast.Div,
    ast.FloorDiv,
    ast.Mod,
    ast.Pow,
    ast.UAdd,
    ast.USub,
)
_ARITHMETIC_METHODS = {
    prefix + name
    for name in ("add", "sub", "subtract", "div", "divide", "truediv", "floordiv", "mod", "pow")
    for prefix in ("", "r")
}


def cast_boolean(value: Any) -> Any:
    """Return a boolean array or Series as float64, and any other value unchanged."""
    is_boolean = isinstance(value, np.ndarray | pd.Series) and value.dtype == bool
    return value.astype(np.float64) if is_boolean else value


def insert_casts(code: str, namespace: Mapping[str, Any]) -> str:
    """Wrap each arithmetic operand of `code` in `cast_boolean`. `namespace` resolves calls."""
    tree = ast.parse(code, mode="eval")
    for node in list(ast.walk(tree)):
        match node:
            case ast.BinOp(op=op) if isinstance(op, _ARITHMETIC_OPERATORS):
                node.left, node.right = _wrap_operand(node.left), _wrap_operand(node.right)
            case ast.UnaryOp(op=op) if isinstance(op, _ARITHMETIC_OPERATORS):
                node.operand = _wrap_operand(node.operand)
            case ast.Call() if _is_arithmetic_ufunc(node.func, namespace):
                node.args = list(map(_wrap_operand, node.args))
            case ast.Call(func=ast.Attribute(attr=name) as method) if name in _ARITHMETIC_METHODS:
                method.value = _wrap_operand(method.value)
    return ast.unparse(tree)


def _wrap_operand(node: ast.expr) -> ast.expr:
    if isinstance(node, ast.Constant):
        return node
    return ast.Call(ast.Name(cast_boolean.__name__), [node], [])


def _is_arithmetic_ufunc(node: ast.expr, namespace: Mapping[str, Any]) -> bool:
    """Return whether `node` names a ufunc, other than a logical one such as `np.logical_or`."""
    match node:
        case ast.Name(id=name):
            function = namespace.get(name)
        case ast.Attribute(value=ast.Name(id="np"), attr=name):
            function = getattr(np, name, None)
        case _:
            return False
    return isinstance(function, np.ufunc) and (
        function is np.add or {"?->?", "??->?"}.isdisjoint(function.types)
    )
