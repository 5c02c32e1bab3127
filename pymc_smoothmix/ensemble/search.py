"""A greedy search for models whose stack predicts well.

1. For each family, an additive model: a smooth of each covariate in the first parameter, and linear
   terms in the dispersion.
2. For the best family, its selected terms, the interactions and finer smooths that its residuals
   suggest, and smooths in the dispersion.
3. Mixtures with a gate, of more and more components, while the stack's score improves.

Each fit is one short chain. A mixture's chain may stay in one mode, which stacking tolerates (Yao,
Vehtari and Gelman, 2022). Scores are leave-one-out, by truncated importance sampling.
"""

import time
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from pymc_smoothmix.api.fit import Fit
from pymc_smoothmix.api.sampling import sample_posterior
from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.data.formulas.expressions import quote_name
from pymc_smoothmix.ensemble.covariates import Covariate, build_covariates, list_group_terms
from pymc_smoothmix.ensemble.families import (
    CandidateFamily,
    get_component_family,
    list_secondary_parameters,
)
from pymc_smoothmix.ensemble.screening import (
    compute_quantile_residuals,
    screen_fine_smooths,
    screen_interactions,
)
from pymc_smoothmix.ensemble.stacking import Stack, stack
from pymc_smoothmix.posterior.reports.inclusion import compute_inclusion_by_predictor
from pymc_smoothmix.posterior.stacking import estimate_loo_densities, optimize_stacking_weights
from pymc_smoothmix.zoo.smooth_mixture import smooth_mixture

_TUNE_COUNT = 60
_MAX_LEADING_COVARIATES = 15  # that get smooths and interactions, and enter the other predictors
_MEAN_KNOT_COUNT, _DISPERSION_KNOT_COUNT = 8, 5
_COMPONENT_COUNTS = 3, 5, 8, 12, 20, 32, 50
_MIN_ROWS_PER_COMPONENT = 15
_MAX_EXPERT_COEFFICIENTS = 300  # With more, a short chain ends before it is stationary.
_PSEUDO_COUNT = 0.3  # rows for each fit, so that one with heavy tails always keeps some weight
_MIN_SPIKE_LOG_RATIO = 4.0  # to the highest density of any row under an earlier fit
_MIN_GAIN = 0.003  # in the log score of a row
_MIN_GAIN_Z_SCORE = 2.0


class Budget(NamedTuple):
    max_components: int
    max_fits: int
    max_seconds: float
    draw_count: int


class Candidate(NamedTuple):
    """The arguments of one `smooth_mixture`."""

    description: str
    family: CandidateFamily
    terms: list[str]
    secondary_terms: list[str]
    components: int = 1
    gate_terms: Sequence[str] = ()
    is_optional: bool = True  # whether to skip it if the factory refuses it


class Member(NamedTuple):
    candidate: Candidate
    fit: Fit
    loo_scores: Floats  # (row,)

    def select_terms(self, min_probability: float) -> list[str]:
        """Return the candidate's `terms` whose inclusion probability exceeds `min_probability`."""
        predictor = self.fit.spec.predictors[0]
        probabilities = compute_inclusion_by_predictor(self.fit.draws)[predictor].mean(axis=0)
        labels = compress(predictor.term_labels, probabilities > min_probability)
        # A label has backquotes only inside an expression.
        selected = {label.replace("`", "") for label in labels}
        return [term for term in self.candidate.terms if term.replace("`", "") in selected]


class ModelSearch:
    """The search for the column `response` of `data`, whose other columns are the covariates."""

    def __init__(
        self, data: pd.DataFrame, response: str, budget: Budget, rng: np.random.Generator
    ) -> None:
        self._data, self._response, self._budget, self._rng = data, response, budget, rng
        frame = data.drop(columns=response)
        self._covariates = build_covariates(frame, data[response].to_numpy(float))
        self._group_terms = list_group_terms(frame)
        self._members: list[Member] = []
        self._deadline = time.monotonic() + budget.max_seconds

    def run(self, families: Sequence[CandidateFamily]) -> tuple[Stack, pd.DataFrame]:
        """Return the stack, and a table with a row for each of its fits."""
        best = _find_best([self._fit_additive_model(family) for family in families])
        leading = self._rank_covariates(best)[:_MAX_LEADING_COVARIATES]
        best = self._fit_interactions(best, leading) or best
        self._fit_mixtures(best, leading, list(dict.fromkeys(map(get_component_family, families))))
        fits = {_format_name(member): member.fit for member in self._members}
        result = stack(fits, weights=self._stack_members(self._members)[0])
        scores = [member.loo_scores.mean() for member in self._members]
        return result, pd.DataFrame({"weight": result.weights, "loo_score": scores})

    def _fit_additive_model(self, family: CandidateFamily) -> Member | None:
        leading = self._covariates[:_MAX_LEADING_COVARIATES]
        terms = _list_linear_terms(self._covariates) + [c.name for c in leading]
        terms += _list_smooths(leading, _MEAN_KNOT_COUNT) + self._group_terms
        secondary_terms = _list_linear_terms(leading)
        return self._fit(Candidate("additive", family, terms, secondary_terms, is_optional=False))

    def _rank_covariates(self, member: Member) -> list[Covariate]:
        """Put first the covariates that `member` selects."""
        selected = member.select_terms(0.5)
        return sorted(self._covariates, key=lambda c: not {c.term, c.name} & set(selected))

    def _fit_interactions(self, additive: Member, leading: list[Covariate]) -> Member | None:
        residuals = compute_quantile_residuals(additive.fit)
        knot_counts = screen_fine_smooths(leading, residuals)
        replaced = [_format_smooth(term, _MEAN_KNOT_COUNT) for term in knot_counts]
        terms = _list_linear_terms(leading)
        terms += [term for term in additive.select_terms(0.2) if term not in replaced]
        terms += [_format_smooth(term, count) for term, count in knot_counts.items()]
        terms += screen_interactions(leading, residuals)
        secondary_terms = _list_linear_terms(leading)
        secondary_terms += _list_smooths(leading, _DISPERSION_KNOT_COUNT)
        family = additive.candidate.family
        return self._fit(Candidate("interactions", family, terms, secondary_terms))

    def _fit_mixtures(
        self, single: Member, leading: list[Covariate], families: list[CandidateFamily]
    ) -> None:
        """The experts have the `leading` covariates, and the terms that `single` selects."""
        max_count = min(self._budget.max_components, len(self._data) // _MIN_ROWS_PER_COMPONENT)
        if max_count < 2:
            return
        first_count, *later_counts = dict.fromkeys(min(n, max_count) for n in _COMPONENT_COUNTS)
        gate = _list_linear_terms(leading)
        terms = gate + single.select_terms(0.5)
        linear_terms = gate + [c.name for c in leading if c.name in terms]

        previous_size = len(self._members)
        members = [
            self._fit(Candidate("experts", f, terms, [], first_count, gate)) for f in families
        ]
        if not any(members):
            return
        best = _find_best(members)
        column_count = len(best.fit.spec.predictors[0].labels)
        for count in later_counts:
            if not self._has_improved(previous_size):
                return
            previous_size, candidate = len(self._members), best.candidate._replace(components=count)
            self._fit(candidate._replace(description="linear experts", terms=linear_terms))
            if set(terms) != set(linear_terms) and count * column_count <= _MAX_EXPERT_COEFFICIENTS:
                self._fit(candidate)

    def _has_improved(self, previous_size: int) -> bool:
        """Return whether the members after the first `previous_size` raise the stack's score."""
        _, before = self._stack_members(self._members[:previous_size])
        gains = self._stack_members(self._members)[1] - before
        standard_error = gains.std() / np.sqrt(len(gains))
        return bool(gains.mean() > max(_MIN_GAIN, _MIN_GAIN_Z_SCORE * standard_error))

    @staticmethod
    def _stack_members(members: list[Member]) -> tuple[Floats, Floats]:
        """Return the stacking weights (member,) and the stack's leave-one-out scores (row,)."""
        scores = np.array([member.loo_scores for member in members])
        weights = optimize_stacking_weights(scores, np.ones(scores.shape[1]), _PSEUDO_COUNT)
        return weights, logsumexp(scores, axis=0, b=weights[:, None])

    def _fit(self, candidate: Candidate) -> Member | None:
        """Add a member, unless the budget is spent or an optional one is refused or collapses."""
        is_spent = len(self._members) >= self._budget.max_fits or time.monotonic() > self._deadline
        if self._members and is_spent:
            return None
        secondary = _join_terms(candidate.secondary_terms)
        try:
            model = smooth_mixture(
                f"{quote_name(self._response)} {_join_terms(candidate.terms)}",
                self._data,
                family=candidate.family,
                formulas=dict.fromkeys(list_secondary_parameters(candidate.family), secondary),
                components=candidate.components,
                gate=_join_terms(candidate.gate_terms) if candidate.gate_terms else None,
            )
        except ValueError:
            if not candidate.is_optional:
                raise
            return None
        # The joint moves' search for modes would cost more than it adds to a prediction.
        scheme = "given_allocations" if candidate.components > 1 else "adaptive"
        fit, interrupt = sample_posterior(
            model,
            draws=self._budget.draw_count,
            tune=_TUNE_COUNT,
            chains=1,
            cores=1,
            random_seed=self._rng.spawn(1)[0],
            progressbar=False,
            newton_selection={"scheme": scheme},
        )
        if interrupt:
            raise interrupt
        scores = estimate_loo_densities(fit.draws.unit_mixture, fit.draws.unit_y)
        member = Member(candidate, fit, scores)
        if candidate.is_optional and self._has_collapsed(member):
            return None
        self._members.append(member)
        return member

    def _has_collapsed(self, member: Member) -> bool:
        """Return whether its density spikes on no more rows than it could interpolate.

        Its chain then never leaves those rows, so their leave-one-out scores are far too high.
        """
        highest_score = max(other.loo_scores.max() for other in self._members)
        spike_count = (member.loo_scores > highest_score + _MIN_SPIKE_LOG_RATIO).sum()
        spec = member.fit.spec
        coefficient_count = spec.component_count * len(spec.predictors[0].labels)
        return bool(0 < spike_count <= min(coefficient_count, len(self._data) / 2))


def _find_best(members: Iterable[Member | None]) -> Member:
    return max(filter(None, members), key=lambda member: member.loo_scores.sum())


def _list_linear_terms(covariates: list[Covariate]) -> list[str]:
    return [covariate.term for covariate in covariates]


def _list_smooths(covariates: list[Covariate], knot_count: int) -> list[str]:
    return [_format_smooth(c.term, knot_count) for c in covariates if c.is_smoothable]


def _format_smooth(term: str, knot_count: int) -> str:
    return f"s({term}, k={knot_count})"


def _join_terms(terms: Iterable[str]) -> str:
    return f"~ {' + '.join(dict.fromkeys(terms)) or 1}"


def _format_name(member: Member) -> str:
    spec = member.fit.spec
    count = f"{spec.component_count} × " if spec.component_count > 1 else ""
    return f"{count}{spec.family.name}, {member.candidate.description}"
