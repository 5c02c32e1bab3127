"""Check a saved file's formulas against an allowlist, without evaluating them."""

import ast
from collections.abc import Collection, Iterator
from itertools import chain

import numpy as np

from pymc_smoothmix.data.formulas.expressions import Expression
from pymc_smoothmix.data.formulas.parsing import parse_response, parse_rhs, split_formula
from pymc_smoothmix.data.observation_data import parse_sources
from pymc_smoothmix.model.config import ModelConfig

_NUMPY_NAMES = ("where", "clip", "digitize", "round", "isin", "interp", "pi", "e", "inf", "nan")
_METHODS = ("abs", "astype", "between", "clip", "isin", "round", "dt")
_DATE_PARTS = ("year", "quarter", "month", "day", "dayofweek", "dayofyear", "hour", "days")
_CONTRASTS = ("treatment", "sum", "helmert", "diff", "poly", "SAS")
_ALLOWED_NAMES = {
    *(f"np.{name}" for name, value in vars(np).items() if isinstance(value, np.ufunc)),
    *(f"np.{name}" for name in _NUMPY_NAMES),
    *(f"contr.{name}" for name in _CONTRASTS),
    *_METHODS,
    *_DATE_PARTS,
}
_ALLOWED_NODE_TYPES = (
    *(ast.Expression, ast.Call, ast.keyword, ast.Attribute, ast.Name, ast.Load, ast.Constant),
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.List, ast.Tuple, ast.Dict),
    *(ast.operator, ast.unaryop, ast.cmpop),
)


def validate_formula_calls(
    config: ModelConfig, columns: Collection[str], allow: Collection[str]
) -> None:
    """Raise ValueError if a formula uses a name that is neither allowlisted nor in `allow`.

    The parser already restricts bare names to columns and transforms, so this checks only
    attributes and syntax.
    """
    for expression in _iter_expressions(config, columns):
        for node in ast.walk(ast.parse(expression.code, mode="eval")):
            name = _get_restricted_name(node)
            if name and name not in _ALLOWED_NAMES and name not in allow:
                raise ValueError(
                    f"The saved term {expression.label} uses {name!r}, which is not in the "
                    "allowlist of transforms and would be executed as Python code. "
                    f"If you trust the file, pass allow=[{name!r}]."
                )


def _get_restricted_name(node: ast.AST) -> str | None:
    """Return the name under which `node` must be allowed, or None if it is always allowed."""
    if not isinstance(node, _ALLOWED_NODE_TYPES):
        return type(node).__name__
    # Formulaic embeds a transform's source in generated code, where these characters break quoting.
    if isinstance(node, ast.Constant) and not set('"\\`').isdisjoint(repr(node.value)):
        return repr(node.value)
    if not isinstance(node, ast.Attribute):
        return None
    namespace = ast.unparse(node.value)
    return f"{namespace}.{node.attr}" if namespace in ("np", "contr") else node.attr


def _iter_expressions(config: ModelConfig, columns: Collection[str]) -> Iterator[Expression]:
    """Yield every expression that building the model would evaluate."""
    lhs, main_rhs = split_formula(config.formula)
    yield (response := parse_response(lhs, columns))
    rhs_tuples = (
        rhs if isinstance(rhs, tuple) else (rhs,) for rhs in config.right_hand_sides.values()
    )
    sources = [
        source
        for source in parse_sources(config.observation_sources, columns).values()
        if isinstance(source, Expression)
    ]
    yield from sources
    for text in {main_rhs, *(text for rhs in rhs_tuples for text in rhs if text is not None)}:
        rhs = parse_rhs(text, columns, response)
        for term in chain(rhs.terms, *(formula.terms for formula in rhs.group_formulas)):
            yield from term
            yield from (lagged.source for expression in term for lagged in expression.lagged)
