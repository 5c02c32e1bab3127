"""Chains that `pm.sample` runs, for the models and options that need it."""

from collections import Counter
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from pymc_smoothmix.api.backends.base import ExtensionPlan, Run, select_longest_chains
from pymc_smoothmix.api.jobs import is_inside_job
from pymc_smoothmix.api.processes import get_worker_context
from pymc_smoothmix.families.float64 import use_float64
from pymc_smoothmix.inference.steps.base import (
    auto_assignment_enabled,
    before_each_chain,
    use_builtin_samplers,
    use_earlier_draws,
)


class PyMCChains:
    """`use_builtin` selects PyMC's own step methods instead of those of this package."""

    def __init__(
        self, model: pm.Model, use_builtin: bool, chain_count: int, options: Mapping[str, Any]
    ) -> None:
        self._model, self._use_builtin, self._chain_count = model, use_builtin, chain_count
        # PyMC's own check reads raw coefficients, and mistakes label switching for a failure.
        self._options = {"compute_convergence_checks": False, **options}
        # `backend` or `compile_kwargs` may select JAX, which does not support fork.
        if not {"backend", "compile_kwargs"} & options.keys():
            self._options.setdefault("mp_ctx", get_worker_context())

    def sample(self, draw_count: int, random_seed: Any, **overrides: Any) -> Run:
        options = self._options | {"random_seed": random_seed} | overrides
        with use_builtin_samplers(self._use_builtin):
            return _run_chains(self._model, draw_count, self._chain_count, options)

    def extend(self, draw_count: int, plan: ExtensionPlan) -> Run:
        """`pm.sample` cannot resume a chain, so there is always a new warm-up."""
        with use_earlier_draws(plan.earlier_draws):
            return self.sample(draw_count, plan.rng, initvals=plan.last_values)


class _Progress:
    """Counts each chain's draws, to stop the chains after one that was interrupted.

    With `cores=1` PyMC catches the interrupt within a chain, and then starts the next chain.
    """

    def __init__(self, draws: int, callback: Callable[..., Any] | None) -> None:
        self.counts: Counter[int] = Counter()  # by chain, after warm-up
        self._draws, self._callback = draws, callback
        self._started_counts: Counter[int] = Counter()  # by step, of which a model may have several

    def record_draw(self, trace: Any, draw: Any) -> None:
        self.counts[draw.chain] += not draw.tuning
        if self._callback:
            self._callback(trace=trace, draw=draw)

    def start_chain(self, step: object) -> None:
        """In a worker process this is a copy that has started no chain, so it never raises."""
        if self.counts.total() < self._started_counts[id(step)] * self._draws:
            raise KeyboardInterrupt
        self._started_counts[id(step)] += 1

    def record_sequential_draw(self, trace: Any, draw: Any) -> None:
        """For PyMC's own steps, which do not call `start_chain`."""
        if draw.chain and self.counts[draw.chain - 1] < self._draws:
            raise KeyboardInterrupt
        self.record_draw(trace, draw)


def _run_chains(model: pm.Model, draws: int, chains: int, options: Mapping[str, Any]) -> Run:
    """Call `pm.sample` with `options`, and return the draws made before any interrupt.

    Raise KeyboardInterrupt if there are none, or inside a job, since all jobs must then end.
    """
    progress, options = _Progress(draws, options.get("callback")), dict(options)
    if has_progress_callback := not _may_use_external_sampler(model, options):
        is_sequential = options.get("cores") == 1
        is_builtin = not auto_assignment_enabled.get() and "step" not in options
        options["callback"] = (
            progress.record_sequential_draw
            if is_sequential and is_builtin
            else progress.record_draw
        )
    token = before_each_chain.set(progress.start_chain)
    try:
        with use_float64():
            idata = pm.sample(draws=draws, chains=chains, model=model, **options)
    except ValueError as error:
        if str(error).startswith("Not enough samples"):
            raise KeyboardInterrupt from None
        raise
    finally:
        before_each_chain.reset(token)
    if options.get("trace") is not None:
        idata = _read_recorded_draws(idata, np.array([progress.counts[c] for c in range(chains)]))
    sizes = idata["posterior"].sizes if "posterior" in idata.children else {}
    count = sizes.get("chain", 0) * sizes.get("draw", 0)
    is_interrupted = count < chains * draws or (
        has_progress_callback and progress.counts.total() < chains * draws
    )
    if is_interrupted and (is_inside_job.get() or not count):
        raise KeyboardInterrupt
    return Run(idata, is_interrupted)


def _may_use_external_sampler(model: pm.Model, options: Mapping[str, Any]) -> bool:
    """A callback would rule out nutpie and the JAX samplers, which handle interrupts themselves."""
    if (sampler := options.get("nuts_sampler")) is not None:
        return sampler != "pymc"
    return (
        not auto_assignment_enabled.get()
        and not model.discrete_value_vars
        and all(options.get(name) is None for name in ("step", "trace", "callback"))
        and isinstance(options.get("initvals") or {}, dict)
        and find_spec("nutpie") is not None
    )


def _read_recorded_draws(idata: xr.DataTree, counts: np.ndarray) -> xr.DataTree:
    """Load a `trace` backend's draws, which it may read lazily and pads after an interrupt."""
    chains, length = select_longest_chains(counts)
    idata = idata.copy()
    for name, group in list(idata.children.items()):
        dataset = group.to_dataset()
        if dataset.sizes.get("chain") == len(counts):
            dataset = dataset.isel(chain=chains)
        if "draw" in dataset.dims and not name.startswith("warmup"):
            dataset = dataset.isel(draw=slice(length))
        idata[name] = dataset.load()
    return idata
