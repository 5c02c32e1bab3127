"""The prior on thin-plate knots of Villani, Kohn and Giordani (2009).

Component k includes the knot κ with probability π·ω_k(κ), where ω is the softmax gate's weight. So
a component rarely has a knot where it has no rows. The gate's covariates at κ are their mean over
the √n nearest rows.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.data.formulas.design_matrix import Design
from pymc_smoothmix.model.config import GATE, ModelConfig
from pymc_smoothmix.model.terms.slab import SlabEffects

KNOT_SETTING = "knot_inclusion"


@dataclass(frozen=True, eq=False)
class KnotPrior:
    """The knots of one predictor's `effects`."""

    effects: SlabEffects
    gate: SlabEffects
    columns: Ints  # (knot,): of the design, without its intercept
    gate_basis: Floats  # (knot, 1 + gate column)

    def compute_weights(self, gate_coefficients: Any, xp: ModuleType = np) -> Any:
        """Return ω (component, knot), given the gate's coefficients (component, 1 + column)."""
        eta = gate_coefficients @ self.gate_basis.T
        exponentials = xp.exp(eta - eta.max(axis=0))
        return exponentials / exponentials.sum(axis=0)

    def compute_inclusion(self, gate_coefficients: Any, xp: ModuleType = np) -> Any:
        """Return the prior probability (component, selectable term) of every indicator."""
        knot_terms = self.effects.term_columns[:, self.columns].T
        factors = self.compute_weights(gate_coefficients, xp) @ knot_terms
        return self.effects.prior.inclusion * (factors + (1 - knot_terms.sum(axis=0)))


def build_knot_priors(
    config: ModelConfig, terms: Sequence[SlabEffects], frame: pd.DataFrame
) -> Iterator[KnotPrior]:
    """Yield a prior for each of `terms` that has the setting. Raise ValueError if it cannot."""
    for effects in terms:
        if KNOT_SETTING not in config.prior_settings.get(effects.name, {}):
            continue
        argument, gate = f"priors[{effects.name!r}][{KNOT_SETTING!r}]", terms[-1]
        is_separate = config.sharing[effects.name] == "separate"
        if not (gate.name == GATE and config.gate_link == "logit" and is_separate):
            raise ValueError(
                f"{argument} needs several components, a logit gate and sharing='separate'."
            )
        if effects.prior.inclusion_beta:
            raise ValueError(f"{argument} needs a fixed 'inclusion', not a beta prior.")
        is_selectable = effects.term_columns.any(axis=0)
        rows = {c: r for c, r in _iter_nearest_rows(effects.design, frame) if is_selectable[c]}
        if not rows:
            raise ValueError(f"{argument} has no effect, since no knot of a tps() is selected.")
        basis = gate.build_basis(frame)
        gate_basis = np.array([basis[indices].mean(axis=0) for indices in rows.values()])
        yield KnotPrior(effects, gate, np.array(list(rows)), gate_basis)


def _iter_nearest_rows(design: Design, frame: pd.DataFrame) -> Iterator[tuple[int, Ints]]:
    """Yield the column of each knot outside an interaction, and the rows nearest to the knot."""
    inverse = np.linalg.inv(design.transform(np.eye(len(design.columns))))
    matrix = design.center + design.build_matrix(frame) @ inverse
    parents = np.array(design.parent_terms)[design.term_indices]
    for expression, *others in design.formula_terms:
        if others or not expression.is_thin_plate:
            continue
        (state,) = (s for s in design.variables[expression].state.values() if "knots" in s)
        linear_columns = [design.columns.index(x.label) for x in expression.get_linear_terms()]
        tree = KDTree(matrix[:, linear_columns] / state["scale"])
        knots = np.divide(state["knots"], state["scale"])
        radii = tree.query(knots, [math.isqrt(len(frame))])[0][:, 0]
        nearest_rows = map(np.array, tree.query_ball_point(knots, radii + 1e-6))  # with any ties
        yield from zip(np.flatnonzero(parents == expression.label), nearest_rows, strict=True)
