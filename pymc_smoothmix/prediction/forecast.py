"""Multi-step forecasts, by simulating paths under every posterior draw."""

from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.data.group_labels import encode_labels
from pymc_smoothmix.data.observation_data import GroupKey, ObservationData
from pymc_smoothmix.model.mixing.base import Mixing
from pymc_smoothmix.model.mixing.markov import MarkovMixing
from pymc_smoothmix.model.parameters import Parameters
from pymc_smoothmix.model.spec import ModelSpec
from pymc_smoothmix.prediction.forecast_inputs import ForecastInputs
from pymc_smoothmix.prediction.forecast_state import ForecastState
from pymc_smoothmix.prediction.group_effects import draw_level_effects
from pymc_smoothmix.prediction.mixtures.posterior import take_draws
from pymc_smoothmix.prediction.mixtures.stored import StoredMixture
from pymc_smoothmix.prediction.path_sampler import MarkovPathSampler, PathSampler
from pymc_smoothmix.validation import validate_positive_integer

_MAX_ETA_SIZE = 2**28  # elements, which take 2 GB
_MAX_ABS_RESPONSE = 1e300


class SimulatedForecast(NamedTuple):
    """The result of `simulate_forecast`. The rows of the mixtures and of `paths` are horizons."""

    marginal: StoredMixture  # the distribution of y
    cumulative: StoredMixture  # the distribution of the sum of y up to each horizon
    paths: pd.DataFrame  # (horizon, path)
    response_name: str


def simulate_forecast(
    state: ForecastState, steps: int, future: Any, series: Any, paths: int, rng: np.random.Generator
) -> SimulatedForecast:
    """Simulate the continuation of one series from `state`; see `Fit.forecast`."""
    step_count = validate_positive_integer("steps", steps)
    min_path_count = validate_positive_integer("paths", paths)
    mixture = state.mixture
    spec, family = mixture.spec, mixture.family
    if spec.config.tensor_offsets:
        raise ValueError(
            "The model has a tensor offset, whose future values are unknown. Use `smx.set_data` "
            "and `pm.sample_posterior_predictive`."
        )
    # Every draw has the same number of paths, so the first horizon has no simulation error.
    draws = np.tile(np.arange(mixture.draw_count), -(-min_path_count // mixture.draw_count))
    field_count = len(family.parameters) + len(family.data_names) + 1
    shape = (field_count, mixture.component_count, step_count, len(draws))
    if (size := np.prod(shape, dtype=float)) > _MAX_ETA_SIZE:
        raise ValueError(
            f"A forecast of {step_count:,} steps and {len(draws):,} paths requires "
            f"{size / 2**27:.1f} GB, and the limit is 2 GB. Lower `steps` or `paths`; each "
            "posterior draw has at least one path."
        )
    label = state.resolve_series_label(series)
    inputs = ForecastInputs.from_future(state, label, future, step_count)
    parameters = take_draws(mixture.parameters._replace(groups={}), draws)
    level_effects = {}
    for key, design in spec.observation_spec.group_designs.items():
        levels = encode_labels(design.levels, inputs.future.iloc[:step_count])
        values = mixture.parameters.groups[key]
        level_effects[key] = draw_level_effects(values, levels, len(design.levels), draws, rng)
    sampler = _build_path_sampler(spec.mixing, state, label, draws)

    eta, designs = np.zeros(shape), []
    y = np.empty((step_count, len(draws)), np.int64 if family.support.is_discrete else float)
    for step in range(step_count):
        effects = {
            key: np.matvec(values.loadings, values.standardized[:, None, :, indices[step]])
            for key, (values, indices) in level_effects.items()
        }
        matrices = spec.build_matrices(inputs.build_next_rows(y[:step]))
        eta[:, :, step] = _compute_path_eta(spec, parameters, effects, matrices)
        last_design = spec.get_last_design(matrices)
        designs.append(last_design[:1].copy())
        next_y, _ = sampler.sample_step(eta[:, :, step], last_design, rng)
        y[step] = next_y.clip(-_MAX_ABS_RESPONSE, _MAX_ABS_RESPONSE) if y.dtype == float else next_y

    threshold = mixture.outlier_threshold
    marginal_eta = _marginalize_states(spec.mixing, state, label, eta, designs)
    earlier_sums = np.concatenate([np.zeros_like(y[:1]), y[:-1].cumsum(0, dtype=float)])
    return SimulatedForecast(
        StoredMixture(mixture.evaluator, marginal_eta, outlier_threshold=threshold),
        StoredMixture(mixture.evaluator, eta, earlier_sums, step_count * threshold),
        pd.DataFrame(y, pd.RangeIndex(1, step_count + 1, name="horizon")),
        spec.data.response,
    )


def _compute_path_eta(
    spec: ModelSpec, parameters: Parameters, effects: dict[GroupKey, Floats], matrices: list[Floats]
) -> Floats:
    """Return η (field, component, path) for `matrices` with one row, or one for each path.

    `effects` holds those of the step's level (path, component, effect) for each group-level term.
    """

    def multiply(coefficients: Floats, design: Floats) -> Floats:
        return (coefficients * design[:, None]).sum(axis=-1).T[:, None]

    designs, observations = spec.observation_spec.split_matrices(matrices)
    eta = spec.allocate_fields(observations, parameters, 1)
    for index, design in enumerate(designs[: spec.field_predictor_count]):
        eta[spec.get_field_index(index)] = multiply(parameters.coefficients[index], design)
    for key, matrix in observations.level_matrices.items():
        field = eta[spec.get_field_index(spec.get_predictor_index(key[0]))]
        field[:, 0] += (effects[key] * matrix[:, None, 1:]).sum(axis=-1).T
    eta = spec.expand_histories(eta, parameters, designs, observations, multiply)
    # Offsets and trials are the same on every path.
    first_row = ObservationData(
        None if observations.offset is None else observations.offset[:1],
        tuple(values[:1] for values in observations.family_data),
    )
    return spec.complete_fields(eta, parameters, first_row)[:, :, 0]


@singledispatch
def _build_path_sampler(
    mixing: Mixing, state: ForecastState, label: Any, draws: Ints
) -> PathSampler:
    """Return a sampler that continues the series `label`, with one path for each of `draws`."""
    return PathSampler(state.mixture.evaluator)


@_build_path_sampler.register
def _build_markov_path_sampler(
    mixing: MarkovMixing, state: ForecastState, label: Any, draws: Ints
) -> PathSampler:
    parameters = take_draws(state.mixture.parameters._replace(groups={}), draws)
    filtered = state.filtered_histories.get(label)
    filtered = None if filtered is None else filtered[draws]
    return MarkovPathSampler(state.mixture.evaluator, mixing, parameters, filtered)


@singledispatch
def _marginalize_states(
    mixing: Mixing, state: ForecastState, label: Any, eta: Floats, designs: list[Floats]
) -> Floats:
    """Return η (field, component, horizon, path), with any states summed out if possible.

    `designs` holds the first path's row of the last predictor's design, at each horizon.
    """
    return eta


@_marginalize_states.register
def _marginalize_markov_states(
    mixing: MarkovMixing, state: ForecastState, label: Any, eta: Floats, designs: list[Floats]
) -> Floats:
    mixture, parameters = state.mixture, state.mixture.parameters
    if mixture.spec.data.has_lagged_response:
        return eta
    # The experts are the same on all paths of a draw, so one path with exact weights suffices.
    eta, probabilities = eta[..., : mixture.draw_count].copy(), state.filtered_histories.get(label)
    sampler = MarkovPathSampler(mixture.evaluator, mixing, parameters, probabilities)
    for step, design in enumerate(designs):
        probabilities = sampler.predict_histories(probabilities, design)
        weights = probabilities[..., None] * (
            1.0 if parameters.weight is None else parameters.weight
        )
        with np.errstate(divide="ignore"):
            eta[-1, :, step] = np.log(weights.reshape(mixture.draw_count, -1).T)
    return eta
