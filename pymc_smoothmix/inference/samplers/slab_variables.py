"""The free variables of spike-and-slab terms in one chain, and the moves of their priors."""

from functools import partial

import numpy as np

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.inference.samplers.joint_posterior import JointPosterior
from pymc_smoothmix.inference.samplers.layout import PriorLayout
from pymc_smoothmix.inference.samplers.state import ChainState
from pymc_smoothmix.kernels.chain import OPTIMIZE
from pymc_smoothmix.kernels.jit.native import BoundFunction
from pymc_smoothmix.kernels.likelihood.buffered import BufferedLikelihood
from pymc_smoothmix.kernels.moves.inclusion import (
    ExcludedTerms,
    InclusionProbabilities,
    draw_unused_values,
    update_excluded_terms,
    update_inclusion_probabilities,
)
from pymc_smoothmix.kernels.moves.rescaling import PriorScaling
from pymc_smoothmix.kernels.moves.scales import (
    ScaledModel,
    apply_scales,
    multiply_scales,
    update_scales,
)
from pymc_smoothmix.kernels.selection.heredity import apply_heredity
from pymc_smoothmix.model.spec import ModelSpec


class SlabVariables:
    """Allocates the variables at their priors' support points, and adds them to a `ChainState`.

    `value` (predictor, coefficient set, column) holds the coefficients, and `included`
    (indicator,) the indicators, which are 0 for terms that heredity makes ineligible.
    """

    def __init__(self, rng: np.random.Generator, layout: PriorLayout, state: ChainState) -> None:
        self.layout, prior, slab = layout, layout.prior, layout.slab
        self.value = np.repeat(prior.mean[:, None], prior.indicator_index.shape[1], axis=1)
        self.included = np.ones(len(prior.log_odds), dtype=bool)
        self._indicators = (prior.log_odds >= 0).astype(float)
        self._probabilities = np.array([term.prior.inclusion for term in layout.terms], dtype=float)
        self.scaled_model = ScaledModel(layout.scales, prior, slab, self.value, self.included)
        self._update_scales = update_scales.bind((rng, self.scaled_model))
        self.apply_scales = apply_scales.bind(self.scaled_model)

        self.prior_moves = self._bind_inclusion_moves(rng)
        self.search_functions: list[BoundFunction] = []
        if len(layout.scales.value):
            self.prior_moves.append(self._update_scales)
            self.search_functions.append(self.apply_scales)
            state.loaders.append(self.apply_scales)
        if len(self.included) > 1:
            arrays = self.value.ravel(), layout.flat_index, layout.posterior_scale
            context = ExcludedTerms(rng, slab, self.included, *arrays, self._indicators)
            state.final_moves.append(update_excluded_terms.bind(context))
            load = partial(apply_heredity, prior.heredity, self._indicators, self.included)
            state.loaders.append(load)
        if layout.is_unused.any():
            unused = (
                np.flatnonzero(layout.is_unused),
                layout.pseudo_sds[layout.is_unused.nonzero()[0]],
            )
            state.final_moves.append(draw_unused_values.bind((rng, self.value.ravel(), *unused)))
        state.values |= self._build_views()

    @property
    def coefficient_names(self) -> list[str]:
        names = (term.variable_names for term in self.layout.terms)
        return [roles[role] for roles in names for role in ("intercept", "slab") if role in roles]

    def _build_views(self) -> dict[str, Floats]:
        layout = self.layout
        views: dict[str, Floats] = {}
        for j, term in enumerate(layout.terms):
            sets = term.coefficient_sets
            slab = self.value[j, sets.slope_sets, 1 : len(term.labels)]
            indicators = self._indicators[slice(*layout.indicator_ranges[j])]
            shape = (-1,) if sets.shares_indicators else (len(slab), len(term.selectable_terms))
            by_role = {
                "scale": layout.scales.value[slice(*layout.scale_ranges[j])],
                "intercept": self.value[j, sets.intercept_sets, 0],
                "inclusion": self._probabilities[j, ...],
                "included": indicators.reshape(shape),
                "slab": slab,
            }
            views |= {name: by_role[role] for role, name in term.variable_names.items()}
        return views

    def _bind_inclusion_moves(self, rng: np.random.Generator) -> list[BoundFunction]:
        layout = self.layout
        is_learnt = np.array(["inclusion" in term.variable_names for term in layout.terms])
        if not is_learnt.any():
            return []
        context = InclusionProbabilities(
            rng,
            layout.slab,
            self.included,
            layout.first_coefficient,
            layout.indicator_ranges * is_learnt[:, None],
            np.array([term.prior.inclusion_beta or (1, 1) for term in layout.terms], dtype=float),
            self._probabilities,
        )
        return [update_inclusion_probabilities.bind(context)]

    def set_scales(self, value: float) -> None:
        self.layout.scales.value[...] = value
        self.compute_log_hyperprior()

    def fit_scales(self) -> float:
        """Set the scales near their conditional mode, and return the largest change of a log."""
        scales = self.layout.scales.value
        if not len(scales):
            return 0.0
        previous = scales.copy()
        self._update_scales(OPTIMIZE)
        return float(np.abs(np.log(scales / previous)).max())

    def compute_log_hyperprior(self) -> float:
        """Return the log density of the logs of the scales, up to a constant."""
        return self.apply_scales() if len(self.layout.scales.value) else 0.0

    def build_joint_posterior(
        self, spec: ModelSpec, state: ChainState, likelihood: BufferedLikelihood
    ) -> JointPosterior:
        layout = self.layout
        return JointPosterior(
            chain_state=state,
            likelihood=likelihood,
            slab=layout.slab,
            value=self.value.ravel(),
            flat_index=layout.flat_index,
            included=self.included,
            coefficient_indices=layout.coefficient_indices,
            sharing_matrix=layout.prior.sharing_matrix,
            swap_candidates=layout.prior.swap_candidates,
            posterior_scale=layout.posterior_scale,
            is_smooth=not spec.family.is_nonsmooth,
            fit_hyperparameters=self.fit_scales,
            compute_log_hyperprior=self.compute_log_hyperprior,
            scaling=self._build_scaling(),
            has_heavy_tails=spec.component_count > 1,
        )

    def _build_scaling(self) -> PriorScaling | None:
        predictors = np.flatnonzero([bool(term.prior.scales) for term in self.layout.terms])
        arrays = np.ones(1), np.zeros(len(self.layout.flat_index), dtype=bool)
        if not len(predictors):
            return None
        return PriorScaling(multiply_scales.bind((self.scaled_model, *arrays)), *arrays, predictors)
