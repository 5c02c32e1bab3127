"""The Newton selection sampler as a PyMC step method."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.data.time_series import SequenceIndex
from pymc_smoothmix.distributions.coefficients import MIXTURE_RV_CLASSES
from pymc_smoothmix.distributions.priors import ExpertPriorRV
from pymc_smoothmix.inference.samplers.expert_blocks import SCHEMES, ExpertBlocks, NewtonOptions
from pymc_smoothmix.inference.samplers.experts import build_expert_sampler
from pymc_smoothmix.inference.samplers.markov.logit_sampler import build_logit_markov_sampler
from pymc_smoothmix.inference.samplers.sampler import Sampler, TrainingRows
from pymc_smoothmix.inference.steps.base import MixtureStep
from pymc_smoothmix.inference.steps.blanket_link import BlanketLink
from pymc_smoothmix.inference.steps.knot_factor import build_knot_coupling
from pymc_smoothmix.inference.steps.markov_blanket import (
    MarkovBlanket,
    find_unsupported_modification,
)
from pymc_smoothmix.inference.steps.standalone_selection import (
    StandaloneSelection,
    find_standalone_slabs,
)
from pymc_smoothmix.kernels.likelihood.block import HESSIAN_KINDS
from pymc_smoothmix.model.mixing.logit_markov import LogitMarkovMixing
from pymc_smoothmix.validation import validate_names, validate_positive_integer


class NewtonSelection(MixtureStep):
    """Newton proposals that move coefficients and their inclusion indicators together.

    `pm.sample` picks this step by itself for experts with the spike and slab, and passes on options
    given as ``newton_selection={...}``. For each block of the experts and any gate, a sweep

    1. proposes to add, delete or swap some terms: Newton steps lead from the current coefficients
       into the new set, and a multivariate t around their end proposes the coefficients there;
    2. updates the included coefficients in the same way;
    3. occasionally takes a random-walk step, which leaves a tail where Newton steps overshoot.

    Each is accepted with probability min(1, p(new)·q(old | new) / (p(old)·q(new | old))) (Villani,
    Kohn and Nott). Warm-up starts each chain at a mode from its own search, unless `initvals` is
    given.

    If other factors of the model depend on the coefficients, or some of those are fixed, it makes
    only the moves of all coefficients at once, on their exact conditional distribution.

    In a user's own model it updates each `SpikeSlab` in the same way, given all other variables,
    with derivatives of the model's logp. Only `flips` applies there.

    Parameters
    ----------
    vars
        The variables to update: all free variables of the mixture, which is the default.
    scheme
        ``"given_allocations"`` sweeps the blocks as in the paper, ``"summed_out"`` with the
        allocations summed out, and ``"both"`` in turn. ``"adaptive"`` mixes summed-out sweeps with
        moves of all coefficients at once, in proportions that warm-up chooses. The other options
        concern the sweeps. In a Markov chain or a panel they are always given the allocations.
    hessian
        ``"observed"``, ``"expected"`` or ``"outer"`` (the outer product of the scores).
    newton_steps
        R, the number of Newton steps behind a proposal.
    degrees_of_freedom
        Of the t proposal, above 2. By default 10 plus 3 for each active coefficient.
    flips
        The maximum number of a block's terms proposed for a flip. By default a quarter of
        the largest block's, and at least 10; for a `SpikeSlab`, 30.
    model, rng, initial_point, compile_kwargs, blocked
        As for PyMC's step methods.
    """

    name = "newton_selection"
    rv_classes = (*MIXTURE_RV_CLASSES.values(), ExpertPriorRV)

    def __new__(cls, *arguments: Any, **options: Any) -> Any:
        vars, model = options.get("vars", next(iter(arguments), None)), options.get("model")
        if find_standalone_slabs(vars, pm.modelcontext(model)):
            return StandaloneSelection(*arguments, **options)
        return super().__new__(cls, *arguments, **options)

    def __init__(
        self,
        vars: Sequence[TensorVariable] | None = None,
        *,
        scheme: str = "adaptive",
        hessian: str = "observed",
        newton_steps: int = 1,
        degrees_of_freedom: float | None = None,
        flips: int | None = None,
        model: pm.Model | None = None,
        rng: Any = None,
        initial_point: Any = None,
        compile_kwargs: Any = None,
        blocked: bool = True,
    ) -> None:
        validate_names([scheme], SCHEMES, "`scheme`")
        validate_names([hessian], HESSIAN_KINDS, "`hessian`")
        newton_steps = validate_positive_integer("newton_steps", newton_steps)
        flips = validate_positive_integer("flips", flips, optional=True)
        if degrees_of_freedom is not None and not 2 < degrees_of_freedom < np.inf:
            raise ValueError(f"`degrees_of_freedom` must be above 2, not {degrees_of_freedom!r}.")
        self._options = NewtonOptions(scheme, hessian, newton_steps, degrees_of_freedom, flips)
        self._link: BlanketLink | None = None  # that of the chain that was created last
        self._compiled_factors: list[TensorVariable] = []
        self._initialize(vars, model, rng)

    def _build_samplers(
        self, rows: TrainingRows, sequence_index: SequenceIndex | None, rng: np.random.Generator
    ) -> list[Sampler]:
        spec, link = self._view.spec, None
        if self._view.find_modification():
            link = self._link = BlanketLink(self._compile_blanket())
            spec = spec.drop_overrides()
        coupling = link.coupling if link else None
        if spec.knot_priors:
            coupling = build_knot_coupling(spec)
        if coupling and self._options.scheme != "adaptive":
            raise ValueError(
                f"scheme={self._options.scheme!r} cannot sample this model, because "
                f"{self._view.find_modification() or 'of its prior on knots'}. Remove the option."
            )
        if isinstance(spec.mixing, LogitMarkovMixing):  # It has no blocks.
            if self._options != NewtonOptions():
                raise ValueError(
                    "A model with `transition` or `autoregressive` makes no sweeps over blocks, so "
                    "it takes no options in `newton_selection`. Remove them."
                )
            assert sequence_index
            return [build_logit_markov_sampler(spec, spec.mixing, rows, sequence_index, rng)]
        blocks = ExpertBlocks(spec, rows, self._options, rng, coupling)
        sampler = build_expert_sampler(spec.mixing, blocks, sequence_index)
        if link:
            link.connect(blocks, sampler)
            if len(self._view.model.free_RVs) == len(self._view.sampled_variables):
                link.load({})  # Such a chain may run without `step`.
        return [sampler]

    def _compile_blanket(self) -> MarkovBlanket:
        """Compile again only if factors were added to the model."""
        model = self._view.model
        if (factors := [*model.basic_RVs, *model.potentials]) != self._compiled_factors:
            self._blanket, self._compiled_factors = MarkovBlanket(self._view), factors
        return self._blanket

    def _find_unsupported_modification(self) -> str | None:
        if not self.can_sample(self._view.sampled_variables.values()):
            return super()._find_unsupported_modification()
        is_coupled = self._view.find_modification() or self._view.spec.knot_priors
        return find_unsupported_modification(self._view) if is_coupled else None

    def _make_draw(self, point: dict[str, np.ndarray]) -> tuple[Floats, dict[str, np.ndarray]]:
        if not self._link:
            return super()._make_draw(point)
        self._link.load(point)
        return self.chain.step(self.tune), self._link.store(point)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_link": None}


# In front, because ties go to the first entry and BinaryGibbsMetropolis also claims indicators.
pm.step_methods.STEP_METHODS.insert(0, NewtonSelection)
