"""Split formula text into tokens, and lift out the group-level terms, which formulaic rejects."""

from typing import NamedTuple

from formulaic.errors import FormulaicError
from formulaic.parser.algos.tokenize import tokenize
from formulaic.parser.types import Token


class BarExpression(NamedTuple):
    """The tokens of ``(effects | factors)`` or, if not `is_correlated`, of the form with ``||``."""

    effects: list[Token]
    factors: list[Token]
    is_correlated: bool


def tokenize_formula(text: str) -> list[Token]:
    if not isinstance(text, str):
        raise TypeError(f'A formula must be text such as "y ~ x" or "~ x", not {text!r}.')
    try:
        return list(tokenize(text))
    except FormulaicError as error:
        raise ValueError(f"Cannot parse the formula {text!r}. {get_first_line(error)}") from None


def get_first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]


def extract_bar_expressions(
    text: str, tokens: list[Token]
) -> tuple[list[Token], list[BarExpression]]:
    """Return the `tokens` of the right-hand side `text` without its bar expressions, and those."""
    remaining: list[Token] = []
    expressions, start, depth = [], 0, 0
    for index, token in enumerate(tokens):
        if token.kind is Token.Kind.CONTEXT:
            depth += 1 if token.token in "([" else -1
        if depth > 0 and index < len(tokens) - 1:
            continue
        span, start = tokens[start : index + 1], index + 1
        bars = [i for i, t in enumerate(span) if t.kind is Token.Kind.OPERATOR and "|" in t.token]
        if not bars:
            remaining += span
            continue
        previous = remaining[-1].token if remaining else "~"
        following = tokens[start].token if start < len(tokens) else "+"
        is_summand = previous in ("~", "+") and following in ("+", "-") and depth == 0
        bar = bars[0]
        has_operands = 1 < bar < len(span) - 2 and span[bar].token in ("|", "||")
        if not (is_summand and has_operands and len(bars) == 1):
            raise ValueError(
                f"Cannot parse the group-level term in {text!r}. Write each in its own "
                'parentheses, and add it with a plus sign, as in "~ x + (1 + x | g)".'
            )
        expressions.append(BarExpression(span[1:bar], span[bar + 1 : -1], span[bar].token == "|"))
        if previous == "+":
            remaining.pop()
        else:
            remaining.append(Token("1", kind=Token.Kind.VALUE))
    return remaining, expressions


def has_smooth_term(text: str) -> bool:
    """Return whether the formula `text` calls `s`, without needing the data's columns."""
    tokens = tokenize_formula(text)
    return any(token.kind is Token.Kind.PYTHON and token.token.startswith("s(") for token in tokens)
