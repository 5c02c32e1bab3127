"""Whole chains in compiled code, on threads."""

import time
from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
from pymc.util import get_random_generator

from pymc_smoothmix.api.backends.base import ExtensionPlan, Run, select_longest_chains
from pymc_smoothmix.api.backends.inference_data import build_inference_data
from pymc_smoothmix.api.jobs import count_cores, is_inside_job
from pymc_smoothmix.distributions.inspection import MixtureView
from pymc_smoothmix.inference.mcmc.chain import Chain
from pymc_smoothmix.inference.mcmc.parallel import run_in_threads
from pymc_smoothmix.inference.steps.base import MixtureStep
from pymc_smoothmix.inference.steps.conjugate_gibbs import ConjugateGibbs
from pymc_smoothmix.inference.steps.newton_selection import NewtonSelection
from pymc_smoothmix.inference.steps.two_part_gibbs import TwoPartGibbs
from pymc_smoothmix.posterior.diagnostics.convergence import MIN_ESS

_STEP_CLASSES: tuple[type[MixtureStep], ...] = NewtonSelection, ConjugateGibbs, TwoPartGibbs
_OPTIONS = {"tune", "cores", "progressbar", "quiet"}


def match_step_class(view: MixtureView) -> type[MixtureStep] | None:
    """Return the step that can sample all free variables of the mixture, if there is one."""
    variables = view.sampled_variables.values()
    return next((step for step in _STEP_CLASSES if step.can_sample(variables)), None)


def find_step_class(view: MixtureView, options: Mapping[str, Any]) -> type[MixtureStep] | None:
    """Return the step whose chains can run without `pm.sample`, or None if the fit needs that.

    It does for a model with further variables or initial values, and for most of its options.
    """
    model = view.model
    has_initial_values = any(value is not None for value in model.rvs_to_initial_values.values())
    if (
        has_initial_values
        or model.deterministics
        or set(model.free_RVs) != set(view.sampled_variables.values())
    ):
        return None
    step_class = match_step_class(view)
    return step_class if step_class and options.keys() <= _OPTIONS | {step_class.name} else None


class CompiledChains:
    def __init__(
        self,
        view: MixtureView,
        step_class: type[MixtureStep],
        chain_count: int,
        options: Mapping[str, Any],
    ) -> None:
        self._view, self._chain_count = view, chain_count
        self._step = step_class(model=view.model, **options.get(step_class.name, {}))
        tune_count = options.get("tune")
        self._tune_count = self._step.default_tune_steps if tune_count is None else tune_count
        self._thread_count = count_cores(options.get("cores"))
        self._shows_progress = bool(options.get("progressbar", True)) and not options.get("quiet")
        self._chains: list[Chain] = []

    def sample(self, draw_count: int, random_seed: Any) -> Run:
        self._create_chains(random_seed)
        for chain in self._chains:
            chain.plan_warm_up(self._tune_count)
        return self._run(draw_count, self._tune_count)

    def extend(self, draw_count: int, plan: ExtensionPlan) -> Run:
        status = f"ESS so far: {plan.ess:.0f} of {MIN_ESS}"
        earlier_draws = self._view.select_values(plan.earlier_draws)
        if not plan.needs_warm_up:
            for chain in self._chains:
                chain.use_earlier_draws(earlier_draws)
            return self._run(draw_count, 0, status)
        self._create_chains(plan.rng)
        for chain, values in zip(self._chains, plan.last_values, strict=True):
            chain.set_values(self._view.select_values(values))
            chain.plan_warm_up(self._tune_count, earlier_draws)
        return self._run(draw_count, self._tune_count, status)

    def _create_chains(self, random_seed: Any) -> None:
        generators = get_random_generator(random_seed).spawn(self._chain_count)
        self._chains = [self._step.create_chain(rng) for rng in generators]

    def _run(self, draw_count: int, tune_count: int, status: str = "") -> Run:
        chains, start_time, is_interrupted = self._chains, time.perf_counter(), False
        for chain in chains:
            chain.allocate_trace(draw_count)
        total_draws = len(chains) * (tune_count + draw_count)
        try:
            run_in_threads(chains, self._thread_count, total_draws, self._shows_progress, status)
        except KeyboardInterrupt:
            if is_inside_job.get() or not any(chain.recorded_count for chain in chains):
                raise
            is_interrupted = True
        kept, length = select_longest_chains(np.array([chain.recorded_count for chain in chains]))
        traces = np.stack([chains[index].trace[:length] for index in kept])
        attrs = {
            "inference_library": pm.__name__,
            "inference_library_version": pm.__version__,
            "sampling_time": time.perf_counter() - start_time,
            "tuning_steps": tune_count,
        }
        idata = build_inference_data(self._view, *chains[0].split_trace(traces), attrs)
        return Run(idata, is_interrupted)
