"""The operands of a formula, such as ``age`` or ``log(income)``, and the names they may use."""

import ast
import keyword
import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS, C
from formulaic.utils.stateful_transforms import stateful_eval

from pymc_smoothmix.data.formulas.boolean_arithmetic import cast_boolean, insert_casts
from pymc_smoothmix.data.formulas.lag_transforms import LAG_TRANSFORM_DEFAULTS, LagTransform
from pymc_smoothmix.data.formulas.smooths import compute_smooth_basis
from pymc_smoothmix.data.formulas.splines import compute_thin_plate_basis
from pymc_smoothmix.data.frames import to_categorical
from pymc_smoothmix.messages import format_values

ROW_WISE_HINT = (
    "A term must be a function of a single row, or new data would change its meaning. Use "
    "center(x), scale(x) or lag(x), fixed breaks as in C(np.digitize(x, [10, 20])), or a "
    "precomputed column."
)


def _make_factor(values: Any, contrasts: Any = None, *, levels: Sequence[Any] | None = None) -> Any:
    # Formulaic's C() would silently code a value outside `levels` as the reference level.
    if levels is not None:
        values = to_categorical(pd.Series(values), pd.Index(levels))
    return C(values, contrasts)


FORMULA_NAMESPACE: dict[str, Any] = {
    **{name: value for name, value in TRANSFORMS.items() if name not in ("lag", "Q")},
    "C": _make_factor,
    "exp10": lambda x: 10.0**x,  # Formulaic defines it as x ** 10.
    "s": compute_smooth_basis,
    "tps": compute_thin_plate_basis,
    "abs": abs,
    "float": float,
    "int": int,
}

# Captures a name in backquotes or in Q(""). It also matches string literals, without capturing,
# so that backquotes inside them are skipped.
_QUOTED_NAME = re.compile(r"""`([^`]*)`|\bQ\(\s*(?:"([^"]*)"|'([^']*)')\s*\)|"[^"]*"|'[^']*'""")
_DISCONTINUOUS_OPERATION = re.compile(
    r"[<>%]|[=!]=|//|\b(C|floor|ceil|round|rint|trunc|sign|digitize|isin|between|astype|heaviside)\("
)
_PLACEHOLDER = re.compile(r"_column_(\d+)")


def format_placeholder(index: int) -> str:
    """Return the identifier that stands for `Expression.columns[index]` in `Expression.code`."""
    return f"_column_{index}"


@dataclass(frozen=True)
class Expression:
    """Python code in which the placeholder ``_column_i`` stands for the column ``columns[i]``.

    Placeholders let a column have any name, even that of a keyword or of a transform. Each of the
    `lagged` expressions is also a column, which is added to the data before evaluation.
    """

    code: str
    columns: tuple[str, ...]
    lagged: tuple[LaggedExpression, ...] = ()
    casts_booleans: bool = True

    @property
    def text(self) -> str:
        """The expression in formula syntax."""
        lagged_labels = {term.label for term in self.lagged}
        names = [name if name in lagged_labels else quote_name(name) for name in self.columns]
        return _PLACEHOLDER.sub(lambda match: names[int(match[1])], self.code)

    @property
    def label(self) -> str:
        """The name in results. A bare column is quoted only if it resembles another term."""
        if self.lagged or not self.is_column:
            return self.text
        (name,) = self.columns
        return f"`{name}`" if name in ("Intercept", "1") or ":" in name else name

    @property
    def is_column(self) -> bool:
        return _PLACEHOLDER.fullmatch(self.code) is not None

    @property
    def is_explicit_factor(self) -> bool:
        return self.code.startswith(("C(", "hashed("))

    @property
    def is_discontinuous(self) -> bool:
        """Whether the code compares or rounds, so that its value may be discontinuous."""
        return _DISCONTINUOUS_OPERATION.search(self.code) is not None

    @property
    def is_thin_plate(self) -> bool:
        return self.code.startswith("tps(")

    @property
    def is_smooth(self) -> bool:
        return self.code.startswith("s(")

    def disable_boolean_casts(self) -> Expression:
        """Return a copy with NumPy's logical `+` and `-` on booleans, as file format 1 requires."""
        lagged = tuple(
            LaggedExpression(term.source.disable_boolean_casts(), term.transform)
            for term in self.lagged
        )
        return Expression(self.code, self.columns, lagged, casts_booleans=False)

    def get_linear_terms(self) -> list[Expression]:
        """Return the covariates of a spline that is not cyclic: its positional arguments."""
        if not (self.is_smooth or self.is_thin_plate) or self.pop_keyword("period")[1]:
            return []
        arguments = map(self._extract_subexpression, self._parse_call().args)
        return [argument for argument in arguments if argument.columns]

    def pop_keyword(self, name: str) -> tuple[Expression, Expression | None]:
        """Return this call without the keyword argument `name`, and that argument if it has it."""
        call = self._parse_call()
        values = {item.arg: item.value for item in call.keywords}
        if name not in values:
            return self, None
        call.keywords = [item for item in call.keywords if item.arg != name]
        return self._extract_subexpression(call), self._extract_subexpression(values[name])

    def _parse_call(self) -> ast.Call:
        call = ast.parse(self.code, mode="eval").body
        assert isinstance(call, ast.Call)
        return call

    def evaluate(self, frame: pd.DataFrame, state: dict[str, Any], overrides: Any = ()) -> Any:
        """Evaluate the code on `frame`, with `overrides` added to its namespace.

        Stateful transforms store their parameters in an empty `state`, and reuse those present.
        """
        if self.is_column:
            return frame[self.columns[0]]
        inputs = {
            format_placeholder(index): frame[name].reset_index(drop=True)
            for index, name in enumerate(self.columns)
        }
        code = insert_casts(self.code, FORMULA_NAMESPACE) if self.casts_booleans else self.code
        namespace = FORMULA_NAMESPACE | inputs | {cast_boolean.__name__: cast_boolean}
        # The caller reports non-finite values together with their rows.
        with np.errstate(all="ignore"):
            return stateful_eval(code, namespace | dict(overrides), None, state, None)

    def _extract_subexpression(self, node: ast.expr) -> Expression:
        code = ast.unparse(node)
        code = code if isinstance(node, ast.Call | ast.Name) else f"I({code})"
        indices = [int(index) for index in _PLACEHOLDER.findall(code)]
        columns = tuple(self.columns[index] for index in indices)
        code = _PLACEHOLDER.sub(
            lambda match: format_placeholder(indices.index(int(match[1]))), code
        )
        lagged = tuple(term for term in self.lagged if term.label in columns)
        return Expression(code, columns, lagged)


@dataclass(frozen=True)
class LaggedExpression:
    """A `transform` of the values that the expression `source` had in earlier rows."""

    source: Expression
    transform: LagTransform

    @property
    def label(self) -> str:
        return self.transform.format_call(self.source.text)


def parse_name(name: str, available_columns: Collection[str]) -> Expression:
    """Return the expression for the bare column `name`."""
    if name not in available_columns:
        raise ValueError(
            f"The formula uses {name!r}, which is not a column of the data. Formulas cannot access "
            "Python variables, and a name with spaces or punctuation needs `backquotes`. "
            f"The available columns are: {format_values(available_columns, 50)}."
        )
    return Expression(format_placeholder(0), (name,))


def parse_code(text: str, available_columns: Collection[str]) -> Expression:
    """Parse the Python code `text`, whose names are columns or entries of `FORMULA_NAMESPACE`."""
    resolver = _ColumnResolver(text, available_columns)
    try:
        code = _QUOTED_NAME.sub(resolver.replace_quoted_name, text).strip()
        tree = ast.parse(code, mode="eval").body
    except SyntaxError as error:
        raise ValueError(
            f"Cannot parse {text} in the formula: {error.msg}. Put a column name that is not a "
            "Python identifier in `backquotes`, and a chain of method calls inside I()."
        ) from None
    if not isinstance(tree, ast.Call):  # The code was in braces, which are short for I().
        tree = ast.Call(ast.Name("I"), [tree], [])
    return resolver.build_expression(tree)


def quote_name(name: str) -> str:
    return name if name.isidentifier() and not keyword.iskeyword(name) else f"`{name}`"


class _ColumnResolver(ast.NodeTransformer):
    """Replace columns and lag calls with placeholders, and reject unsupported syntax."""

    def __init__(self, text: str, available_columns: Collection[str]) -> None:
        self.text = text
        self.available_columns = available_columns
        self.columns: list[str] = []
        self.lagged: list[LaggedExpression] = []
        # Python normalises identifiers: for example, the micro sign becomes the Greek letter mu.
        self.column_by_identifier = {
            unicodedata.normalize("NFKC", name): name for name in available_columns
        }

    def build_expression(self, tree: ast.expr) -> Expression:
        self.root = tree
        code = ast.unparse(self.visit(tree))
        return Expression(code, tuple(self.columns), tuple(self.lagged))

    def replace_quoted_name(self, match: re.Match[str]) -> str:
        """Return a valid identifier for a quoted name, and a string literal unchanged."""
        if match.lastindex is None:
            return match[0]
        identifier = f"_quoted_{match.start()}"
        self.column_by_identifier[identifier] = match[match.lastindex]
        return f" {identifier} "

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id in FORMULA_NAMESPACE.keys() - {"s"} and node.id not in self.column_by_identifier:
            return node
        return self._add_column(node.id)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if (dotted_name := ast.unparse(node)) in self.column_by_identifier:
            return self._add_column(dotted_name)
        receiver = ast.unparse(node.value)
        if receiver in FORMULA_NAMESPACE and hasattr(FORMULA_NAMESPACE[receiver], node.attr):
            return node
        if receiver == "pd" and receiver not in self.column_by_identifier:
            raise ValueError(f"Formulas cannot call pandas, as {self.text} does. {ROW_WISE_HINT}")
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if not isinstance(node.func, ast.Name):
            return self.generic_visit(node)
        if node.func.id in LAG_TRANSFORM_DEFAULTS:
            return self._add_lagged_column(node.func.id, node)
        if node.func.id not in FORMULA_NAMESPACE:
            raise ValueError(
                f"The term {self.text} calls the unknown function {node.func.id}(). Formulas can "
                "call NumPy's functions, as in np.sqrt(x), and: "
                f"{', '.join(sorted(FORMULA_NAMESPACE | LAG_TRANSFORM_DEFAULTS))}."
            )
        if node.func.id == "s" and node is not self.root:
            raise ValueError(f"In {self.text}, s() must be a term, not a part of an expression.")
        # `node.func` is not visited, so that a column may have the same name as the function.
        node.args = [self.visit(argument) for argument in node.args]
        node.keywords = [self.visit(argument) for argument in node.keywords]
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        if isinstance(node.op, ast.BitXor):
            raise ValueError(
                f"In {self.text}, ^ means exclusive or. "
                f"For a power write {self.text.replace('^', '**')}."
            )
        return self.generic_visit(node)

    def _add_column(self, identifier: str) -> ast.Name:
        name = self.column_by_identifier.get(identifier, identifier)
        self.columns += parse_name(name, self.available_columns).columns
        return ast.Name(format_placeholder(len(self.columns) - 1))

    def _add_lagged_column(self, function_name: str, call: ast.Call) -> ast.Name:
        transform = LagTransform.parse(function_name, call, self.text)
        argument = call.args[0]
        if not isinstance(argument, ast.Call | ast.Name | ast.Attribute):
            argument = ast.Call(ast.Name("I"), [argument], [])
        resolver = _ColumnResolver(self.text, self.available_columns)
        resolver.column_by_identifier = self.column_by_identifier
        source = resolver.build_expression(argument)
        if source.lagged or source.is_smooth or not source.columns:
            raise ValueError(
                f"In {self.text}, the first argument of {function_name}() must be a column or an "
                "expression in unlagged columns."
            )
        self.lagged.append(LaggedExpression(source, transform))
        self.columns.append(self.lagged[-1].label)
        return ast.Name(format_placeholder(len(self.columns) - 1))
