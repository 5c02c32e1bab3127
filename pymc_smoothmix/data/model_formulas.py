"""Parse all formulas of a model: the response, each predictor's terms, and the other sources."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

from pymc_smoothmix.data.formulas.expressions import Expression, LaggedExpression
from pymc_smoothmix.data.formulas.parsing import (
    FormulaTerm,
    GroupFormula,
    RhsSpec,
    parse_response,
    parse_rhs,
    split_formula,
)
from pymc_smoothmix.data.lagged_design import build_lagged_operand, shift_columns
from pymc_smoothmix.data.observation_data import (
    PREDICTION_ARGUMENTS,
    Source,
    get_source_columns,
    parse_sources,
)


@dataclass(frozen=True)
class ModelFormulas:
    """The parsed formulas of a model, before any evaluation on data.

    Attributes
    ----------
    response
        The left-hand side.
    response_name
        The left-hand side as written, or the unquoted name of its column.
    terms
        The terms of each predictor, without the intercept.
    group_formulas
        The group-level terms of each predictor.
    sources
        The source of each observation-level argument.
    mentioned_columns
        Every column that occurs in a formula or a source, even in a term removed by ``-``.
    lagged_operands
        Further lagged columns that prediction requires; see `lag_terms`.
    """

    response: Expression
    response_name: str
    terms: dict[str, tuple[FormulaTerm, ...]]
    group_formulas: dict[str, tuple[GroupFormula, ...]]
    sources: dict[str, Source]
    mentioned_columns: frozenset[str]
    lagged_operands: tuple[Expression, ...] = ()

    @classmethod
    def parse(
        cls,
        formula: str,
        right_hand_sides: Mapping[str, RhsSpec],
        observation_sources: Mapping[str, str | float],
        available_columns: Collection[str],
        reserved_columns: Collection[str],
    ) -> Self:
        """Parse the formulas. A ``.`` excludes the sources' columns and `reserved_columns`."""
        lhs, main_rhs = split_formula(formula)
        response = parse_response(lhs, available_columns)
        rhs_texts = {
            predictor: [
                main_rhs if text is None else text
                for text in (rhs if isinstance(rhs, tuple) else (rhs,))
            ]
            for predictor, rhs in right_hand_sides.items()
        }
        sources = parse_sources(observation_sources, available_columns)
        source_columns = get_source_columns(sources)
        parsed = {
            text: parse_rhs(text, available_columns, response, [*source_columns, *reserved_columns])
            for text in chain([main_rhs], *rhs_texts.values())
        }
        return cls(
            response=response,
            response_name=response.columns[0] if response.is_column else lhs,
            terms={
                predictor: _merge_terms(parsed[text].terms for text in texts)
                for predictor, texts in rhs_texts.items()
            },
            group_formulas={
                predictor: tuple(
                    dict.fromkeys(chain(*(parsed[text].group_formulas for text in texts)))
                )
                for predictor, texts in rhs_texts.items()
            },
            sources=sources,
            mentioned_columns=frozenset(response.columns).union(
                source_columns, *(rhs.mentioned_columns for rhs in parsed.values())
            ),
        )

    @property
    def expressions(self) -> list[Expression]:
        """The operands of all terms of all predictors, other than the grouping factors."""
        group_terms = (formula.terms for formula in chain(*self.group_formulas.values()))
        terms = chain(*self.terms.values(), *group_terms, [self.lagged_operands])
        return [operand for term in terms for operand in term]

    @property
    def groupings(self) -> list[Expression]:
        """The operands to the right of the bar in all group-level terms."""
        return [x for formula in chain(*self.group_formulas.values()) for x in formula.grouping]

    @property
    def lagged_expressions(self) -> list[LaggedExpression]:
        """The distinct lagged expressions in the terms, in order of appearance."""
        return list(dict.fromkeys(chain(*(expression.lagged for expression in self.expressions))))

    @property
    def covariates(self) -> set[str]:
        """The columns required for prediction."""
        return set(get_source_columns(self.sources, PREDICTION_ARGUMENTS)).union(
            *(expression.columns for expression in self.expressions)
        )

    @property
    def used_columns(self) -> set[str]:
        """The columns required for fitting."""
        factors = (operand.columns[0] for operand in self.groupings)
        sources = get_source_columns(self.sources)
        return {*self.covariates, *self.response.columns, *sources, *factors}

    def lag_terms(self, predictor: str, order: int) -> Self:
        """Return a copy that also reads a predictor's columns at the `order` previous steps."""
        shifted = (shift_columns(self.terms[predictor], lag) for lag in range(1, order + 1))
        operands = tuple(build_lagged_operand(x) for terms in shifted for x in terms.values())
        columns = self.mentioned_columns.union(*(operand.columns for operand in operands))
        return replace(self, lagged_operands=operands, mentioned_columns=columns)

    def disable_boolean_casts(self) -> Self:
        """Return a copy with `Expression.disable_boolean_casts` applied to every expression."""
        convert = Expression.disable_boolean_casts
        return replace(
            self,
            response=convert(self.response),
            terms={
                predictor: tuple(tuple(map(convert, term)) for term in terms)
                for predictor, terms in self.terms.items()
            },
            sources={
                argument: convert(source) if isinstance(source, Expression) else source
                for argument, source in self.sources.items()
            },
        )


def _merge_terms(term_lists: Iterable[tuple[FormulaTerm, ...]]) -> tuple[FormulaTerm, ...]:
    """Return the union of the terms, main effects first. ``a:b`` and ``b:a`` are one term."""
    terms: dict[frozenset[Expression], FormulaTerm] = {}
    for term in chain(*term_lists):
        terms.setdefault(frozenset(term), term)
    return tuple(sorted(terms.values(), key=len))
