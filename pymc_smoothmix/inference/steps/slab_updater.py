"""One chain's Newton selection move for one `SpikeSlab` in a user's model."""

from typing import Any

import numpy as np
import pymc as pm
from scipy.linalg import block_diag
from scipy.special import logit

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.inference.callback import BufferCallback
from pymc_smoothmix.inference.samplers.layout import FORCED, PriorLayout
from pymc_smoothmix.inference.samplers.slab_variables import SlabVariables
from pymc_smoothmix.inference.samplers.state import ChainState
from pymc_smoothmix.inference.steps.conditional import Conditional, Evaluator
from pymc_smoothmix.kernels.selection.callback import (
    CURVATURE,
    GRADIENT,
    LOG_LIKELIHOOD,
    propose_indicators,
    update_by_callback,
)
from pymc_smoothmix.kernels.selection.newton import SlabPrior
from pymc_smoothmix.kernels.selection.transitions import UPDATE, adapt_step_fraction
from pymc_smoothmix.model.terms.slab import SlabEffects

_MIN_FLIPS = 30  # they are cheap beside the other steps of a draw
_GOOD_ACCEPTANCE = 0.75
_FLAT_PRECISION = 1e-100  # of a joint scalar, whose real prior is in the conditional
_TO_POINT = {"scale": np.log, "inclusion": logit, "included": np.int64, "slab": np.copy}


class SlabUpdater:
    """`names` maps each role of `term` to the name of its value in PyMC's points."""

    def __init__(
        self,
        rng: np.random.Generator,
        names: dict[str, str],
        term: SlabEffects,
        conditional: Conditional,
    ) -> None:
        self._rng, self._names, self._term, self._conditional = rng, names, term, conditional
        self._layout, self._state = PriorLayout([term], 1, 1), ChainState()
        self._variables = SlabVariables(rng, self._layout, self._state)
        self._views = {role: self._state.values[name] for role, name in term.variable_names.items()}
        self.included, self.acceptance = self._variables.included, np.zeros(2)
        self._step_fraction = 1.0
        self._secant_curvature: Floats | None = None
        self._is_non_smooth, self._secant_acceptance = False, 0.0
        count, slab = len(conditional.joint_scalars), self._layout.slab
        self._precision = block_diag(_FLAT_PRECISION * np.eye(count), slab.precision)
        self._indicator_index = np.append(np.full(count, FORCED), slab.indicator_index)

    def _read_coefficients(self, point: dict[str, Any]) -> Floats:
        """Load the indicators, and return the joint scalars and the slopes, 0 where excluded."""
        self.included[1:] = point.get(self._names.get("included", ""), ())
        names = *self._conditional.joint_scalars, self._names["slab"]
        values = np.concatenate([point[name] for name in names], axis=None)
        return values * self.included[self._indicator_index]

    def estimate_curvature(self, point: dict[str, Any]) -> None:
        """During warm-up, estimate a fixed curvature that may replace the Hessian."""
        self._secant_curvature, self._is_non_smooth = self._conditional.estimate_secant_curvature(
            point, self._read_coefficients(point), self._precision, self._term.prior.pseudo_prior_sd
        )

    def _get_secant_probability(self, is_tuning: bool) -> float:
        """Use it always if the Hessian is misleading, and mostly if it is accepted as often."""
        if self._is_non_smooth:
            return 1.0
        return 0.9 if self._secant_acceptance > _GOOD_ACCEPTANCE else 0.3 * is_tuning

    def update(
        self, point: dict[str, Any], max_flips: int | None, is_tuning: bool, optimize_first: bool
    ) -> dict[str, Any]:
        """Return the new values of the term's variables and of the joint scalars."""
        names, scalars, included = self._names, self._conditional.joint_scalars, self.included
        coefficients = self._read_coefficients(point)
        self._views["slab"][...] = point[names["slab"]]
        if "scale" in names:
            self._views["scale"][...] = np.exp(point[names["scale"]])
        for move in self._variables.prior_moves:
            move()
        self._precision[len(scalars) :, len(scalars) :] = self._layout.slab.precision
        max_flips = max_flips or max(_MIN_FLIPS, (len(included) - 1) // 4)
        proposals = propose_indicators(self._rng, self._layout.prior.swap_candidates, max_flips)
        is_active = included.copy()
        is_active[proposals] = True
        if len(active := np.flatnonzero(is_active[self._indicator_index])):
            uses_secant = self._rng.random() < self._get_secant_probability(is_tuning)
            fixed = self._secant_curvature if uses_secant else None
            evaluate = self._conditional.build_evaluator(point, self._precision, active, fixed)
            coefficients[active] = self._update_active(
                evaluate, active, coefficients[active], proposals, optimize_first
            )
            if is_tuning:
                self._adapt(fixed is not None)

        self._views["slab"][...] = coefficients[len(scalars) :]
        self._state.finalize()
        values = {
            name: coefficients[i].reshape(point[name].shape) for i, name in enumerate(scalars)
        }
        values |= {names[role]: _TO_POINT[role](view) for role, view in self._views.items()}
        return {name: np.asarray(value) for name, value in values.items()}

    def _adapt(self, used_secant: bool) -> None:
        if used_secant:
            lowest = np.nanmin([self._step_fraction, *self.acceptance])
            self._secant_acceptance += 0.05 * (lowest - self._secant_acceptance)
        if not used_secant or self._is_non_smooth:
            self._step_fraction = adapt_step_fraction(self._step_fraction, self.acceptance[UPDATE])

    def _update_active(
        self,
        evaluate: Evaluator,
        active: Ints,
        value: Floats,
        proposals: Ints,
        optimize_first: bool,
    ) -> Floats:
        prior, scalar_count = self._layout.slab, len(self._conditional.joint_scalars)
        slab = SlabPrior(
            mean=np.zeros(len(value)),
            precision=self._precision[active[:, None], active],
            indicator_index=self._indicator_index[active],
            log_odds=np.append(np.zeros(scalar_count), prior.log_odds)[active],
            root_scale=np.append(np.ones(scalar_count), prior.root_scale)[active],
            heredity=prior.heredity,
        )
        buffer = np.empty((CURVATURE + len(value), len(value)))

        def fill_buffer() -> None:
            results = evaluate(buffer[GRADIENT])
            buffer[LOG_LIKELIHOOD], buffer[GRADIENT], buffer[CURVATURE:] = results

        callback = BufferCallback(fill_buffer, buffer)
        options = self._step_fraction, optimize_first, self.acceptance
        is_finite = update_by_callback(
            self._rng, slab, callback.address, buffer, value, self.included, proposals, *options
        )
        if callback.errors:
            raise callback.errors[0]
        if not is_finite:
            raise pm.exceptions.SamplingError(
                f"The model's logp is not finite at the values of {self._names['slab']!r}. "
                "See `model.debug()`."
            )
        return value
