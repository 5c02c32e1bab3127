"""Extending a run that has not converged. Earlier draws stay only if later ones confirm them."""

import logging

import numpy as np
import xarray as xr

from pymc_smoothmix.api.backends.base import Backend, ExtensionPlan
from pymc_smoothmix.api.draw_memory import check_draw_memory
from pymc_smoothmix.api.fit import Fit
from pymc_smoothmix.api.jobs import is_inside_job
from pymc_smoothmix.posterior.diagnostics.chain_statistics import compute_chain_statistics
from pymc_smoothmix.posterior.diagnostics.convergence import (
    MAX_R_HAT,
    MIN_ESS,
    Convergence,
    MonitoredQuantities,
)
from pymc_smoothmix.posterior.diagnostics.monitoring import monitor_draws
from pymc_smoothmix.posterior.diagnostics.transients import measure_draw_transients
from pymc_smoothmix.posterior.stacking import STACKING_WEIGHT, compute_stacking_weights
from pymc_smoothmix.prediction.thinning import select_evenly_spaced

_MAX_DRAWS_FOR_MODES = 2000  # beyond it, more draws do not make stationary chains agree
# A run stops once this multiple of its ESS per draw would not reach `MIN_ESS` within `max_draws`.
# The margin is wide, because the estimate is biased low while the chains disagree.
_ESS_MARGIN = 4.0
_MAX_RESTARTS = 3  # after a transient
_MAX_Z_SCORE = 5.0
_MIN_SHIFT = 0.25  # in posterior sds
_REASON_BY_FINDING = {
    "too short": "the estimates are not yet precise enough",
    "transient": "a chain needed a longer warm-up",
    "different modes": "the chains have not yet visited the same posterior modes",
    "frozen indicator": "an inclusion indicator has not yet mixed",
}


def extend_sampling(
    fit: Fit, backend: Backend, rng: np.random.Generator, max_draws: int | None
) -> tuple[Fit, BaseException | None]:
    """Return the fit after any further runs, and the interrupt or error that ended them.

    `max_draws` limits a chain's draws, discarded ones included. If it is None the length is fixed:
    a run is only replaced, by one as long, and only for a transient. Otherwise chains that still
    disagree at the end are stacked.
    """
    try:
        chains, total = fit.log_likelihood.shape
        restart_count, first_length = 0, total
        while "unusable" not in fit.diagnosis.kinds:
            length = fit.log_likelihood.sizes["draw"]
            if "transient" in fit.diagnosis.kinds:
                restart_count += 1
                count = length if restart_count <= _MAX_RESTARTS else 0
            else:
                # The first run is always extended, since its chains have not shared their modes.
                is_feasible = max_draws and (
                    total == first_length or _can_reach_ess(fit, max_draws - total)
                )
                count = _choose_draw_count(fit) if is_feasible else 0
            if max_draws:
                count = min(count, max_draws - total)
            keeps_draws = _is_stationary(fit)
            if count < (length / 2 if keeps_draws else length):
                break
            _log_extension(fit, count, keeps_draws)
            check_draw_memory(fit.spec, (length + count) * chains)
            later = backend.extend(count, _plan_extension(fit, rng.spawn(1)[0]))
            if later.is_interrupted:
                raise KeyboardInterrupt
            joined = _join_if_consistent(fit, later.idata) if keeps_draws else None
            fit, total = joined or Fit(fit.model, later.idata, fit.draws.view.name), total + count
        if max_draws:
            fit = stack_unmixed_chains(fit)
    except (Exception, KeyboardInterrupt) as error:  # the draws so far must survive
        if isinstance(error, KeyboardInterrupt) and is_inside_job.get():
            raise
        return fit, error
    return fit, None


def _log_extension(fit: Fit, draw_count: int, keeps_draws: bool) -> None:
    kind = fit.diagnosis.kinds[0]
    reason = _REASON_BY_FINDING.get(kind, f"the diagnosis is {kind!r}")
    logging.getLogger("pymc").log(
        logging.DEBUG if is_inside_job.get() else logging.INFO,
        f"Sampling continues after {fit.log_likelihood.sizes['draw']:,} draws per chain, because "
        f"{reason}: drawing {draw_count:,} {'more' if keeps_draws else 'to replace them'}.",
    )


def _can_reach_ess(fit: Fit, remaining_count: int) -> bool:
    """Return whether `remaining_count` more draws in each chain might give the required ESS."""
    assert isinstance(fit.convergence, Convergence)
    growth = remaining_count / fit.log_likelihood.sizes["draw"] + _is_stationary(fit)
    return _ESS_MARGIN * growth * fit.convergence.ess >= MIN_ESS


def stack_unmixed_chains(fit: Fit) -> Fit:
    """Return `fit` with stacking weights if its chains disagree, and otherwise unchanged."""
    draws, convergence = fit.draws, fit.convergence
    assert isinstance(convergence, Convergence)
    if draws.chain_count == 1 or convergence.r_hat < MAX_R_HAT or convergence.failure_reason:
        return fit
    weights = compute_stacking_weights(draws.unit_mixture, draws.unit_y, draws.chain_count)
    idata = draws.raw_idata.copy()
    idata[f"sample_stats/{STACKING_WEIGHT}"] = xr.DataArray(weights, dims="chain")
    return Fit(fit.model, idata, fit.draws.view.name)


def _is_stationary(fit: Fit) -> bool:
    """Return whether the draws lack only effective size. Any others count as warm-up."""
    assert isinstance(fit.convergence, Convergence)
    if fit.diagnosis.kinds[0] == "frozen indicator":  # later draws would have it too
        return fit.convergence.r_hat < MAX_R_HAT
    return fit.convergence.chains_agree


def _choose_draw_count(fit: Fit) -> int:
    """Return how many more draws each chain should make; 0 if more would not help."""
    kinds, convergence = fit.diagnosis.kinds, fit.convergence
    assert isinstance(convergence, Convergence)
    length = fit.log_likelihood.sizes["draw"]
    if "too short" in kinds:
        growth = np.clip(1.5 * MIN_ESS / convergence.ess - 1, 1, 3) if _is_stationary(fit) else 2
        return int(length * growth)
    # In a mixture, jumps to the other chains' modes can free an indicator too.
    may_jump = "different modes" in kinds or (
        "frozen indicator" in kinds
        and fit.spec.component_count > 1
        and not convergence.meets_thresholds
    )
    return 2 * length if may_jump and length <= _MAX_DRAWS_FOR_MODES else 0


def _plan_extension(fit: Fit, rng: np.random.Generator) -> ExtensionPlan:
    """The chains share their draws only as starts of the mode search, without any transient."""
    posterior, (chain_count, length) = fit.draws.raw_idata["posterior"], fit.log_likelihood.shape
    values = {v.name: np.asarray(posterior[v.name]) for v in fit.model.free_RVs}
    last_values = [{n: v[chain, -1] for n, v in values.items()} for chain in range(chain_count)]
    start = min(int(measure_draw_transients(fit.draws).max()), length // 2)
    thinned = start + select_evenly_spaced(length - start)
    earlier_draws = {name: np.concatenate(v[:, thinned]) for name, v in values.items()}
    needs_warm_up = not _is_stationary(fit) or fit.diagnosis.kinds[0] != "too short"
    assert isinstance(fit.convergence, Convergence)
    return ExtensionPlan(last_values, earlier_draws, rng, needs_warm_up, fit.convergence.ess)


def _join_if_consistent(fit: Fit, later: xr.DataTree) -> Fit | None:
    """Return the fit of both runs, or None if the earlier draws differ from the later ones."""
    idata, length = fit.draws.raw_idata.copy(), fit.log_likelihood.sizes["draw"]
    for name, group in later.children.items():
        if "draw" in group.dims and not name.startswith("warmup"):
            both = xr.concat([idata[name].to_dataset(), group.to_dataset()], "draw")
            idata[name] = both.assign_coords(draw=np.arange(both.sizes["draw"]))
    joined = Fit(fit.model, idata, fit.draws.view.name)
    if (
        measure_draw_transients(joined.draws).any()
        or measure_draw_transients(joined.draws, length).any()
        or any(_has_shifted(quantities, length) for quantities in monitor_draws(joined.draws))
    ):
        return None
    return joined


def _has_shifted(quantities: MonitoredQuantities, length: int) -> bool:
    """Return whether a chain's mean over its first `length` draws is far from the later mean.

    Far is 5 standard errors and a quarter of a posterior sd. Both come from the later draws alone,
    since bad earlier draws would inflate them.
    """
    judged = np.flatnonzero(quantities.variance_ratio)
    earlier, later = (part[..., judged] for part in np.split(quantities.draws, [length], axis=1))
    shift = np.abs(earlier.mean(axis=1) - later.mean(axis=(0, 1))).max(axis=0)
    sd, ratio = later.std(axis=(0, 1)), quantities.variance_ratio[judged]
    # A rare event may be absent from the later draws, so its scale is that of all draws.
    scale = np.where(ratio < 1, quantities.draws.std(axis=(0, 1))[judged] / np.sqrt(ratio), sd)
    suspect = shift > _MIN_SHIFT * scale
    ess = compute_chain_statistics(later[..., suspect]).ess
    error = sd[suspect] * np.sqrt((1 + later.shape[0] * later.shape[1] / length) / ess)
    return bool((shift[suspect] > _MAX_Z_SCORE * np.nan_to_num(error)).any())
