"""Parse formula text into a response and terms. Formulaic expands the operators."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

from formulaic.parser import DefaultFormulaParser
from formulaic.parser.types import Token

from pymc_smoothmix.data.formulas.expressions import Expression, parse_code, parse_name
from pymc_smoothmix.data.formulas.tokens import (
    BarExpression,
    extract_bar_expressions,
    get_first_line,
    tokenize_formula,
)

type FormulaTerm = tuple[Expression, ...]
"""A main effect or an interaction: the product of one or more expressions."""

type RhsSpec = str | tuple[str | None, ...] | None
"""A predictor's right-hand side, as in ``"~ x"``, ``"x"`` or ``"~ 1"``.

None stands for the right-hand side of the main formula, and a tuple for the union of its items.
"""

_PARSER = DefaultFormulaParser(feature_flags=DefaultFormulaParser.FeatureFlags.NONE)

# Formulaic cannot parse every column name, so each operand is replaced by a numbered symbol.
_SYMBOL = re.compile(r"_\d+")
_POWER = re.compile(r"(?:(_\d+)|\( (_\d+) \)) (?:\^|\*\*) ([\d.]+)")
_SQUARE = re.compile(r"(?<![*:] )(_\d+) [*:] \1\b(?! [*:])")
_GROUPING_COLUMN = re.compile(r"_column_0|C\(_column_0\)")


@dataclass(frozen=True)
class GroupFormula:
    """A group-level term, ``(1 + terms | grouping)``."""

    terms: tuple[FormulaTerm, ...]
    has_intercept: bool
    grouping: FormulaTerm  # each operand is a column, possibly inside C()
    is_correlated: bool

    @property
    def factors(self) -> tuple[str, ...]:
        """The columns whose combined values identify a group."""
        return tuple(operand.columns[0] for operand in self.grouping)

    @property
    def factor_label(self) -> str:
        return ":".join(self.factors)

    @property
    def label(self) -> str:
        effects = " + ".join([str(int(self.has_intercept)), *map(format_term, self.terms)])
        return f"({effects} {'|' if self.is_correlated else '||'} {self.factor_label})"


@dataclass(frozen=True)
class ParsedRhs:
    """A right-hand side: its terms without the intercept, and every column that it mentions."""

    terms: tuple[FormulaTerm, ...]
    group_formulas: tuple[GroupFormula, ...]
    mentioned_columns: frozenset[str]


def split_formula(formula: str) -> tuple[str, str]:
    """Return the left-hand side, and the right-hand side with its tilde."""
    for token in tokenize_formula(formula):
        if _is_tilde(token):
            tilde_index = formula.index("~", token.source_start)
            if lhs := formula[:tilde_index].strip():
                return lhs, formula[tilde_index:]
    raise ValueError(f'The formula {formula!r} has no response. Write it as in "y ~ x + z".')


def parse_response(text: str, available_columns: Collection[str]) -> Expression:
    """Parse a left-hand side, which must be one column or one expression in the columns."""
    tokens = tokenize_formula(text)
    response = _parse_operand(tokens[0], available_columns) if len(tokens) == 1 else None
    if response is None or not response.columns:
        raise ValueError(
            f"The response {text!r} must be one column or one expression. Put arithmetic inside "
            "I(), as in I(y / n), and a name with spaces or punctuation in `backquotes`."
        )
    if response.lagged:
        raise ValueError(
            f"The response {text!r} cannot contain a lag. Add it to the data as a column."
        )
    return response


def parse_rhs(
    text: str,
    available_columns: Collection[str],
    response: Expression,
    reserved_columns: Collection[str] = (),
) -> ParsedRhs:
    """Parse a right-hand side, with or without its tilde.

    A dot stands for all columns except those of `response`, `reserved_columns` and the grouping
    factors. A spline also adds a linear term for each of its covariates.
    """
    tokens = tokenize_formula(text)
    if any(map(_is_tilde, tokens[1:])):
        raise ValueError(f'Cannot parse {text!r} as a right-hand side. Write it as in "~ x + z".')
    tokens, bar_expressions = extract_bar_expressions(text, tokens)
    group_formulas = tuple(
        formula
        for expression in bar_expressions
        for formula in _parse_group_formulas(text, expression, available_columns)
    )
    factors = {name for formula in group_formulas for name in formula.factors}
    excluded = {*response.columns, *reserved_columns, *factors}
    dot_columns = [name for name in available_columns if name not in excluded]
    terms, has_intercept, operands = _parse_sum(text, tokens, available_columns, dot_columns)
    if not has_intercept:
        raise ValueError(f'Every model has an intercept: remove "- 1" or "0 +" from {text!r}.')
    group_terms = [term for formula in group_formulas for term in formula.terms]
    # Some of the response's columns may be covariates, as in I(after - before) ~ before.
    if (get_term_columns([*terms, *group_terms]) | factors).issuperset(response.columns):
        raise ValueError(
            f"The response {response.label} is among the terms of {text!r}, and would predict "
            f"itself. Remove it; for its earlier values, write lag({response.text})."
        )
    operands += [operand for term in group_terms for operand in term]
    operands += [term.source for operand in operands for term in operand.lagged]
    columns = frozenset(name for operand in operands for name in operand.columns)
    return ParsedRhs(terms, group_formulas, columns | factors)


def _parse_sum(
    text: str, tokens: list[Token], available_columns: Collection[str], dot_columns: list[str]
) -> tuple[tuple[FormulaTerm, ...], bool, list[Expression]]:
    """Return the terms of `tokens`, whether they have an intercept, and all their operands."""
    symbols: dict[Expression, str] = {}

    def assign_symbol(expression: Expression) -> str:
        return symbols.setdefault(expression, f"_{len(symbols)}")

    symbolic_tokens, dot_symbols = [], []
    for token in tokens:
        if operand := _parse_operand(token, available_columns):
            symbolic_tokens.append(_format_symbols(operand, assign_symbol))
        elif token.token == ".":
            dot_symbols = [assign_symbol(parse_name(name, dot_columns)) for name in dot_columns]
            symbolic_tokens.append(".")
        else:
            symbolic_tokens.append("%in%" if token.token == "in" else token.token)
    operands = {symbol: operand for operand, symbol in symbols.items()}
    return *_expand_terms(text, " ".join(symbolic_tokens), operands, dot_symbols), list(symbols)


def _format_symbols(operand: Expression, assign_symbol: Callable[[Expression], str]) -> str:
    """Return the symbol of `operand` or, for a spline, the terms that it stands for.

    ``s(x, by=g)`` stands for ``g * x + g:s(x)``.
    """
    operand, by = operand.pop_keyword("by") if operand.is_smooth else (operand, None)
    if by and not by.columns:
        raise ValueError(f"In {operand.label}, `by` must be a column without quotes, as in by=g.")
    terms = [assign_symbol(term) for term in [*operand.get_linear_terms(), operand]]
    if by:
        factor = assign_symbol(by)
        terms = [factor, *terms[:-1], *(f"{factor} : {term}" for term in terms)]
    return terms[0] if len(terms) == 1 else f"( {' + '.join(terms)} )"


def _parse_group_formulas(
    text: str, expression: BarExpression, available_columns: Collection[str]
) -> list[GroupFormula]:
    """Return a formula for each grouping factor: ``a/b`` stands for both ``a`` and ``a:b``."""
    source = "".join(token.token for token in expression.effects)
    source += " | " + "".join(token.token for token in expression.factors)
    try:
        terms, has_intercept, _ = _parse_sum(text, expression.effects, available_columns, [])
        groupings, _, _ = _parse_sum(text, expression.factors, available_columns, [])
    except ValueError as error:
        raise ValueError(f"Cannot parse the term ({source}). {error}") from None
    operands = [operand for grouping in groupings for operand in grouping]
    if not operands or not all(_GROUPING_COLUMN.fullmatch(operand.code) for operand in operands):
        raise ValueError(
            f"The term ({source}) must be grouped by columns, as in (1 | a), (1 | a:b) or "
            "(1 | a/b). Add any derived grouping to the data as a column."
        )
    if any(operand.lagged for operand in operands) or not (terms or has_intercept):
        raise ValueError(f"The term ({source}) needs an effect and an unlagged grouping column.")
    is_correlated = expression.is_correlated or not terms
    return [GroupFormula(terms, has_intercept, grouping, is_correlated) for grouping in groupings]


def get_term_columns(terms: Collection[FormulaTerm]) -> set[str]:
    """Return the data columns that `terms` use."""
    return {name for term in terms for expression in term for name in expression.columns}


def format_term(term: FormulaTerm) -> str:
    """Return the name of `term` in results, such as ``"x:log(z)"``."""
    return ":".join(expression.label for expression in term)


def _is_tilde(token: Token) -> bool:
    return token.kind is Token.Kind.OPERATOR and "~" in token.token


def _parse_operand(token: Token, available_columns: Collection[str]) -> Expression | None:
    if token.kind is Token.Kind.NAME:
        return parse_name(token.token, available_columns)
    if token.kind is Token.Kind.PYTHON:
        return parse_code(token.token, available_columns)
    return None


def _expand_terms(
    text: str, symbolic_text: str, operands: dict[str, Expression], dot_symbols: list[str]
) -> tuple[tuple[FormulaTerm, ...], bool]:
    """Expand `symbolic_text`, which has symbols for `operands`, with the main effects first.

    Also return whether it has an intercept.
    """
    if match := _POWER.search(symbolic_text) or _SQUARE.search(symbolic_text):
        base = operands[match[1] or match[2]].text
        exponent = match[3] if match.re is _POWER else 2
        raise ValueError(
            f"In {text!r}, {base} is crossed with itself, which reduces to {base}. "
            f"For a power write I({base}**{exponent})."
        )
    context = {"__formulaic_variables_available__": dot_symbols}
    try:
        expanded = _PARSER.get_terms(symbolic_text, context=context).root
    except Exception as error:  # A mismatched bracket, for one, does not raise a FormulaicError.
        reason = _SYMBOL.sub(lambda symbol: operands[symbol[0]].text, get_first_line(error))
        raise ValueError(
            f'Cannot parse {text!r} as a right-hand side such as "~ x + z". {reason}'
        ) from None
    products = [[factor.expr for factor in term.factors] for term in expanded]
    if any(symbol != "1" and symbol not in operands for product in products for symbol in product):
        raise ValueError(f"In {text!r}, arithmetic must go inside I(), as in I(2 * x).")
    terms = (tuple(operands[symbol] for symbol in product if symbol != "1") for product in products)
    return tuple(sorted(filter(None, terms), key=len)), ["1"] in products
