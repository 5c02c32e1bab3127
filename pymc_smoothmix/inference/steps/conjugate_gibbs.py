"""Geweke's Gibbs sampler as a PyMC step method."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from pymc_smoothmix.data.time_series import SequenceIndex
from pymc_smoothmix.distributions.priors import ConjugateRV
from pymc_smoothmix.inference.samplers.conjugate.builders import (
    GibbsOptions,
    build_conjugate_sampler,
)
from pymc_smoothmix.inference.samplers.sampler import Sampler, TrainingRows
from pymc_smoothmix.inference.steps.base import MixtureStep
from pymc_smoothmix.validation import validate_names, validate_positive_integer


class ConjugateGibbs(MixtureStep):
    """Gibbs sampling for the normal, Markov and compound mixtures and smoothly mixing regressions.

    `pm.sample` picks this step for them by itself, and passes on options given as
    ``conjugate_gibbs={...}``. A sweep draws

    1. the allocations; under a Markov chain, by forward filtering and backward sampling;
    2. each row of the transition matrix and the weights, from a Dirichlet proposal, or a probit
       gate's latent utilities and then its coefficients;
    3. all coefficients of the mean at once, and then the precisions.

    Warm-up starts each chain at a mode from its own search, unless `initvals` is given.

    Parameters
    ----------
    vars
        The variables to update: all free variables of the mixture, which is the default.
    scheme
        ``"given_allocations"`` makes these sweeps only. Without a Markov chain, ``"adaptive"`` adds
        moves of all coefficients at once, with the allocations and utilities summed out.
    sweeps
        The sweeps in one draw. By default 3 for each state of a Markov mixture, 5 for each
        component of a compound one, and fewer for a very long series; without a chain, 1.
    model, rng, initial_point, compile_kwargs, blocked
        As for PyMC's step methods.
    """

    name = "conjugate_gibbs"
    rv_classes = (ConjugateRV,)

    def __init__(
        self,
        vars: Sequence[TensorVariable] | None = None,
        *,
        scheme: str = "adaptive",
        sweeps: int | None = None,
        model: pm.Model | None = None,
        rng: Any = None,
        initial_point: Any = None,
        compile_kwargs: Any = None,
        blocked: bool = True,
    ) -> None:
        validate_names([scheme], ("adaptive", "given_allocations"), "`scheme`")
        sweeps = validate_positive_integer("sweeps", sweeps, optional=True)
        self._options = GibbsOptions(scheme, sweeps)
        self._initialize(vars, model, rng)

    def _build_samplers(
        self, rows: TrainingRows, sequence_index: SequenceIndex | None, rng: np.random.Generator
    ) -> list[Sampler]:
        spec = self._view.spec
        return [
            build_conjugate_sampler(spec.mixing, spec, rows, sequence_index, self._options, rng)
        ]


pm.step_methods.STEP_METHODS.insert(0, ConjugateGibbs)
