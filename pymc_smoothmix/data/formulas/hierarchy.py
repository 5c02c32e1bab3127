"""Find the lower-order terms of each formula term: x is one for x:z, I(x**2) and s(x)."""

import ast
from collections import Counter
from collections.abc import Sequence

import numpy as np

from pymc_smoothmix.array_types import Bools
from pymc_smoothmix.data.formulas.expressions import Expression
from pymc_smoothmix.data.formulas.parsing import FormulaTerm

_AFFINE_FUNCTIONS = ("I", "center", "scale", "standardize", "float")


def count_powers(term: FormulaTerm) -> Counter[str]:
    """Return the term as a monomial: the power of each variable, ignoring affine transforms."""
    powers: Counter[str] = Counter()
    for expression in term:
        powers += _count_node_powers(ast.parse(expression.code, mode="eval").body, expression)
        if expression.is_smooth:
            powers += count_powers(tuple(expression.get_linear_terms()))
    return powers


def find_lower_order_terms(terms: Sequence[FormulaTerm]) -> Bools:
    """Return a mask (term, term) that is true at [i, j] if term j is a proper divisor of term i."""
    monomials = list(map(count_powers, terms))
    is_lower = np.zeros((len(terms), len(terms)), dtype=bool)
    for index, monomial in enumerate(monomials):
        if monomial.total() > 1:
            is_lower[index] = [other < monomial for other in monomials]
    return is_lower


def _count_node_powers(node: ast.expr, expression: Expression) -> Counter[str]:
    def count(part: ast.expr) -> Counter[str]:
        return _count_node_powers(part, expression)

    def count_exponentiated(base: ast.expr, exponent: int) -> Counter[str]:
        return Counter({name: exponent * power for name, power in count(base).items()})

    match node:
        case ast.Constant():
            return Counter()
        case ast.UnaryOp(ast.USub(), operand):
            return count(operand)
        case ast.BinOp(left, ast.Mult(), right):
            return count(left) + count(right)
        case ast.BinOp(operand, ast.Add() | ast.Sub() | ast.Div(), ast.Constant()):
            return count(operand)
        case ast.BinOp(ast.Constant(), ast.Add() | ast.Sub(), operand):
            return count(operand)
        case ast.BinOp(base, ast.Pow(), ast.Constant(int(exponent))) if exponent > 0:
            return count_exponentiated(base, exponent)
        case ast.Call(function, [operand], []) if ast.unparse(function) == "np.square":
            return count_exponentiated(operand, 2)
        case ast.Call(function, [base, ast.Constant(int(exponent))], []) if (
            ast.unparse(function) == "np.power" and exponent > 0
        ):
            return count_exponentiated(base, exponent)
        case ast.Call(ast.Name(name), [operand, *_]) if name in _AFFINE_FUNCTIONS:
            return count(operand)
    return Counter([Expression(ast.unparse(node), expression.columns, expression.lagged).text])
