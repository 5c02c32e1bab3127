"""One labelling of the components, in which all chains of `pm.sample` report their draws.

The chains share nothing, so each computes the same reference: the responsibilities at an optimum
that it finds with a fixed seed. Ordering each chain's components by their mean would fail where
only the slopes or the variances differ.

The chain itself keeps its labels, on which its tuning depends. So a quantity that ignores the
labels has exactly the draws that it would have otherwise, and chains in different modes disagree.
"""

from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.distributions.inspection import MixtureView
from pymc_smoothmix.inference.blas import limit_blas_threads
from pymc_smoothmix.inference.mcmc.chain import Chain
from pymc_smoothmix.inference.modes.initial_allocations import generate_allocations
from pymc_smoothmix.inference.modes.labellings import (
    MAX_LABELLINGS,
    LabelPermuter,
    list_component_statistics,
    list_labellings,
)
from pymc_smoothmix.inference.modes.row_fit import evaluate_row_fit
from pymc_smoothmix.inference.samplers.sampler import TrainingRows
from pymc_smoothmix.inference.samplers.state import Values
from pymc_smoothmix.model.spec import ModelSpec

_START_COUNT = 6
_MAX_ROW_COUNT = 200
_MATCH_INTERVAL = 20  # draws; between separated components, only a mode jump changes the labels


class Reference(NamedTuple):
    spec: ModelSpec  # of the mixture, or of a two-part model's amount
    rows: TrainingRows
    log_responsibility: Floats  # (component, row), with the components in order of mean y
    labellings: Ints  # (labelling, component)


def find_reference(
    view: MixtureView, create_chain: Callable[[np.random.Generator], Chain]
) -> Reference | None:
    """Return the reference, or None unless the unmodified model is invariant to relabelling."""
    labellings = list_labellings(view.spec)
    if not 1 < len(labellings) <= MAX_LABELLINGS:
        return None
    chain = create_chain(rng := np.random.default_rng(0))
    sampler, optima, log_likelihoods = chain.samplers[-1], [], []
    assert sampler.compute_log_likelihood
    origin = sampler.state.copy_values()
    with limit_blas_threads():
        for allocation in islice(generate_allocations(sampler), _START_COUNT):
            sampler.state.set_values(origin)
            sampler.initialize(allocation)
            log_likelihoods.append(np.nan_to_num(sampler.compute_log_likelihood(), nan=-np.inf))
            optima.append(chain.values | sampler.state.copy_values())
    values = {name: np.array([optimum[name] for optimum in optima]) for name in chain.values}
    if not LabelPermuter(view).is_exchangeable(values):
        return None
    rows = sampler.rows.reorder(rng.permutation(len(sampler.rows.y))[:_MAX_ROW_COUNT])
    best = optima[np.argmax(log_likelihoods)]
    responsibility = evaluate_row_fit(sampler.spec, best, rows).responsibility + 1e-6
    mean_y = responsibility @ rows.y / responsibility.sum(axis=1)
    order = _select_labelling(labellings, np.outer(range(len(mean_y)), mean_y))
    return Reference(sampler.spec, rows, np.log(responsibility[order]), labellings)


def _select_labelling(labellings: Ints, scores: Floats) -> Ints:
    """Return the labelling that maximises Σ_k scores[k, labelling[k]]."""
    return labellings[scores[np.arange(len(scores)), labellings].sum(axis=1).argmax()]


class CanonicalLabels:
    """Matches the successive draws of one chain to `reference`."""

    def __init__(self, view: MixtureView, reference: Reference) -> None:
        self._permuter, self._reference = LabelPermuter(view), reference
        self._labels, self._draw_count = reference.labellings[0], 0
        self._statistic_groups: list[dict[int, str]] = []

    def relabel(
        self, point: Values, statistics: dict[str, float]
    ) -> tuple[Values, dict[str, float]]:
        """Return the chain's next draw and its statistics in the labelling of the reference."""
        spec, rows, log_responsibility, labellings = self._reference
        if not self._draw_count:
            self._statistic_groups = list_component_statistics(spec, statistics)
        if self._draw_count % _MATCH_INTERVAL == 0 or statistics.get("accept_leap", 0) > 0:
            responsibility = evaluate_row_fit(spec, point, rows).responsibility
            self._labels = _select_labelling(labellings, log_responsibility @ responsibility.T)
        self._draw_count += 1
        values = self._permuter.permute({name: x[None] for name, x in point.items()}, self._labels)
        return {name: x[0] for name, x in values.items()}, statistics | {
            name: statistics[group[self._labels[k]]]
            for group in self._statistic_groups
            for k, name in group.items()
        }
