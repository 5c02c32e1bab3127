"""The quantities that the convergence check monitors: those of a `Fit` that are identified."""

from collections.abc import Iterator
from itertools import compress

import numpy as np
import xarray as xr

from pymc_smoothmix.array_types import Bools
from pymc_smoothmix.distributions.inspection import list_mixtures
from pymc_smoothmix.posterior.coefficients import build_coefficient_index
from pymc_smoothmix.posterior.diagnostics.chain_statistics import find_varying_quantities
from pymc_smoothmix.posterior.diagnostics.convergence import MonitoredQuantities, monitor_quantities
from pymc_smoothmix.posterior.draws import PosteriorDraws
from pymc_smoothmix.posterior.reading import SAMPLE_DIMS
from pymc_smoothmix.posterior.reports.inclusion import compute_inclusion_by_predictor


def monitor_draws(draws: PosteriorDraws) -> list[MonitoredQuantities]:
    """Return the log-likelihoods, the indicators, the coefficients and the user's variables."""
    return [
        monitor_log_likelihoods(draws),
        *_monitor_indicators(draws),
        *_monitor_coefficients(draws),
        *_monitor_other_variables(draws),
    ]


def monitor_log_likelihoods(draws: PosteriorDraws) -> MonitoredQuantities:
    """Return the total log-likelihood, followed by those of the monitored rows or groups."""
    total, rows, terms, is_monitored = draws.row_log_likelihoods
    names = ["the log-likelihood"] + [
        f"the log-likelihood of {draws.spec.mixing.unit_name} {label!r}"
        for label in draws.unit_index[rows[is_monitored]].tolist()
    ]
    values = np.column_stack([total, terms[:, is_monitored]])
    return monitor_quantities(names, values.reshape(draws.chain_count, -1, len(names)))


def list_unmonitored_components(draws: PosteriorDraws) -> tuple[int | str, ...]:
    """Return the labels of the components whose own coefficients `monitor_draws` excludes."""
    mixing = draws.spec.mixing
    if not mixing.has_identified_components:  # They are reported and monitored as one component.
        return ()
    return tuple(compress(mixing.component_labels, ~draws.redundancy.is_identified))


def _monitor_indicators(draws: PosteriorDraws) -> Iterator[MonitoredQuantities]:
    for predictor, included in compute_inclusion_by_predictor(draws).items():
        if terms := predictor.term_labels:
            probability = included.mean(axis=0)
            yield monitor_quantities(
                [f"the inclusion of '{predictor.name}: {term}'" for term in terms],
                included.reshape(draws.chain_count, -1, len(terms)).astype(float),
                variance_ratio=4 * probability * (1 - probability),
            )


def _monitor_coefficients(draws: PosteriorDraws) -> Iterator[MonitoredQuantities]:
    for name, array in draws.coefficients.items():
        values = array.values.reshape(*array.shape[:2], -1)
        names = [
            f"'{parameter}: {term}' of component {component}"
            for parameter, component, term in build_coefficient_index(array)
        ]
        is_checked = _find_identified_elements(draws, array).ravel()
        is_checked &= find_varying_quantities(values)
        # The coefficient of a rarely included term has the variance ratio of its indicator.
        inclusion = np.minimum((values != 0).mean(axis=(0, 1)), 0.5)
        variance_ratio = 4 * inclusion * (1 - inclusion) * is_checked
        yield MonitoredQuantities(names, values, draws.coefficient_statistics[name], variance_ratio)


def _monitor_other_variables(draws: PosteriorDraws) -> Iterator[MonitoredQuantities]:
    """Yield the model's continuous variables that belong to no mixture."""
    model, posterior = draws.view.model, draws.raw_idata["posterior"]
    mixture_variables = {rv for view in list_mixtures(model) for rv in view.variables.values()}
    for rv in model.free_RVs:
        if rv not in mixture_variables and rv.dtype == "float64" and rv.name in posterior:
            array = posterior[rv.name].transpose(*SAMPLE_DIMS, ...).values
            values = array.reshape(*array.shape[:2], -1)
            yield monitor_quantities([repr(rv.name)] * values.shape[2], values)


def _find_identified_elements(draws: PosteriorDraws, array: xr.DataArray) -> Bools:
    """Return which elements of one draw of `array`, from `draws.coefficients`, are identified."""
    mask = np.ones(array.shape[2:], dtype=bool)
    if not draws.spec.mixing.has_identified_components:  # They are reported as one component.
        return mask
    component_mask = draws.redundancy.is_identified
    state_mask = component_mask.reshape(draws.spec.state_count, -1).any(axis=1)
    masks_by_dim = {
        "component": component_mask,
        "gate_component": component_mask[1:] & component_mask[0],
        "state": state_mask,
        "next_state": state_mask,
    }
    for name in draws.spec.family.parameter_names if draws.spec.family.members else ():
        is_used = draws.spec.family.find_components(name, len(component_mask))
        masks_by_dim[f"{name}_component"] = component_mask[is_used]
    masks_by_dim["transition_pair"] = np.outer(state_mask, state_mask)[
        ~np.eye(len(state_mask), dtype=bool)
    ]
    for axis, dim in enumerate(array.dims[2:]):
        np.moveaxis(mask, axis, -1)[...] &= masks_by_dim.get(str(dim), True)
    if array.dims[2] == "component":  # A shared coefficient does not depend on the labels.
        mask |= (array.values == array.values[:, :, :1]).all(axis=(0, 1, 2))
    return mask
