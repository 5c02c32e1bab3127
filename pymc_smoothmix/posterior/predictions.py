"""The predictive distribution that posterior draws give to the training rows or to new rows."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.data.frames import to_frame
from pymc_smoothmix.data.model_data import number_rows
from pymc_smoothmix.distributions.user_inputs import broadcast_offset
from pymc_smoothmix.posterior.draws import PosteriorDraws
from pymc_smoothmix.posterior.reading import read_offsets
from pymc_smoothmix.prediction.mixtures.component import ComponentMixture
from pymc_smoothmix.prediction.mixtures.posterior import PosteriorMixture
from pymc_smoothmix.prediction.predictive import Predictive
from pymc_smoothmix.prediction.thinning import select_evenly_spaced
from pymc_smoothmix.validation import validate_boolean


def build_predictive(
    draws: PosteriorDraws, data: Any, latent: bool, offset: Any, component: int | None
) -> Predictive:
    """Return the result of `Fit.predict`."""
    latent = validate_boolean(latent, "latent")
    if offset is None:
        mixture, index, y = build_prediction_inputs(draws, data, latent)
    else:
        mixture, index, y = _build_inputs_with_offsets(draws, data, latent, offset)
    return _label_components(mixture, index, y, draws, draws.prediction_indices, component)


def _label_components(
    mixture: PosteriorMixture,
    index: pd.Index,
    y: Floats | None,
    draws: PosteriorDraws,
    draw_indices: Ints,
    component: int | None,
) -> Predictive:
    """Return the distribution of `mixture`, or of one `component` as `Fit.summary` numbers them.

    `draw_indices` gives the index in `draws` of each draw of `mixture`.
    """
    if component is None:
        return Predictive(mixture, index, y, lambda: draws.component_labels[draw_indices])
    if not mixture.has_labels:
        raise ValueError(
            "`component` requires labelled components, and the atoms of a Dirichlet process have "
            "no labels. Use `fit.error_density()`."
        )
    count = draws.spec.component_count
    if isinstance(component, bool) or component not in range(count):
        raise ValueError(
            f"`component` must be an integer from 0 to {count - 1}, not {component!r}."
        )
    labels = draws.component_labels[draw_indices, int(component)]
    return Predictive(ComponentMixture(mixture, labels), index, y)


def _build_inputs_with_offsets(
    draws: PosteriorDraws, data: Any, latent: bool, offset: Any
) -> tuple[PosteriorMixture, pd.Index, Floats | None]:
    """Return `build_prediction_inputs`, with the tensor offsets evaluated from `offset`."""
    spec, names = draws.spec, draws.spec.config.tensor_offsets
    offsets = offset if isinstance(offset, Mapping) else {spec.family.parameters[0].name: offset}
    if data is None or draws.depends_on_history or offsets.keys() != set(names):
        raise ValueError(
            "`offset` needs independent rows in `data`, and a value for each parameter that the "
            f"factory gave a tensor offset: {list(names)}."
        )
    frame = number_rows(to_frame(data))
    mixture, index, y = build_prediction_inputs(draws, frame, latent)
    tensors = [broadcast_offset(spec, name, offsets[name], len(frame)) for name in names]
    values = read_offsets(draws.view, tensors, draws.prediction_draws.raw_idata)
    return mixture.replace_groups({**mixture.parameters.groups, **values}), index, y


def build_long_run_predictive(
    draws: PosteriorDraws, data: Any, component: int | None
) -> Predictive:
    """Return the result of `Fit.predict_long_run`."""
    frame = draws.spec.data.prepare_frame(data)
    matrices = draws.spec.build_matrices(frame, latent=True)
    mixture = draws.prediction_draws.build_long_run_mixture(matrices)
    thinned_draws = draws.prediction_indices[select_evenly_spaced(len(draws.prediction_indices))]
    return _label_components(mixture, frame.index, None, draws, thinned_draws, component)


def build_prediction_inputs(
    draws: PosteriorDraws, data: Any, latent: bool = False
) -> tuple[PosteriorMixture, pd.Index, Floats | None]:
    """Return the mixture at the rows of `data`, their index, and their response if they have one.

    `data=None` selects the training rows. If `latent`, censoring and truncation are ignored.
    """
    spec, draws = draws.spec, draws.prediction_draws
    if data is None:
        mixture = draws.training_mixture
        if latent and mixture.observation_data.bounds:
            mixture = draws.build_mixture(spec.observation_spec.remove_bounds(mixture.matrices))
        return mixture, draws.row_index, draws.y
    if draws.depends_on_history:
        return draws.forecast_state.advance(data)[:3]
    frame = spec.data.prepare_frame(data)
    draws.validate_predictable()
    mixture = draws.build_mixture(spec.build_matrices(frame, latent))
    return mixture, frame.index, spec.data.evaluate_response(frame)
