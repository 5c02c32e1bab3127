"""Simulation of a response at known parameter values, to check that a fit recovers them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm

from pymc_smoothmix.api.parameter_values import format_parameter_values, parse_parameter_values
from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.data.model_data import ModelData
from pymc_smoothmix.data.observation_data import INTERVAL_ARGUMENTS, get_source_columns
from pymc_smoothmix.distributions.inspection import view_mixture
from pymc_smoothmix.memory import check_memory
from pymc_smoothmix.posterior.replication import simulate_response
from pymc_smoothmix.prediction.forecast import simulate_forecast
from pymc_smoothmix.prediction.forecast_state import ForecastState
from pymc_smoothmix.prediction.mixtures.markov import MarkovMixture
from pymc_smoothmix.prediction.mixtures.posterior import PosteriorMixture


class Simulation(NamedTuple):
    """A simulated data set and the parameter values that generated it.

    Attributes
    ----------
    data : pandas.DataFrame
        The model's rows with a new response.
    values : dict
        The parameter values, in the format that `simulate` accepts.
    """

    data: pd.DataFrame
    values: dict[str, Any]


def simulate(
    model: pm.Model, values: Mapping[str, Any] | None = None, *, random_seed: Any = None
) -> Simulation:
    """Draw a new response for a model's rows, at given `values` or at a draw from the prior.

    Parameters
    ----------
    model : pymc.Model
        A model from one of the factories.
    values : dict, optional
        A table of coefficients for each parameter, on the link scale and in the data's units:
        ``{"mu": {"Intercept": [0, 3], "x": [1, -1]}, "sigma": {"Intercept": 0}}``. A list has one
        entry for each component, and an omitted term or gate is 0. A Markov model also needs its
        ``"transition"`` matrix, and a model with constant weights its ``"weight"``. A free
        ``"initial"`` distribution defaults to the stationary distribution. The effects of a
        group-level term are drawn with the values of its rows in `Fit.summary`, such as
        ``"sd(Intercept | g)"``. If the transitions have covariates, ``"transition"`` is a table
        too, whose lists have one log odds for each pair of states in `Fit.summary`.
    random_seed : int or numpy.random.Generator, optional
        The seed of the parameters and of the response.

    Returns
    -------
    Simulation
        The new `data`, with a row of frequency weight w expanded into w rows, and the `values`.

    Raises
    ------
    ValueError
        If `values` lacks a parameter, or has an unknown name or a wrong shape.
    """
    view, rng = view_mixture(model), np.random.default_rng(random_seed)
    spec, data = view.spec, view.spec.data
    if view.offset_variables:
        raise ValueError("The model has a tensor offset. Use `pm.sample_prior_predictive`.")
    if values is None:
        prior_draw = pm.draw(list(view.variables.values()), random_seed=rng, mode="FAST_COMPILE")
        parameters = spec.compute_parameters(
            {name: value[None] for name, value in zip(view.variables, prior_draw, strict=True)}
        )
    else:
        # The bound derives from the rounding of the observed response, and must not alter `values`.
        spec = spec.drop_dispersion_bound()
        parameters = parse_parameter_values(spec, values, rng)
    frame = _expand_weighted_rows(data)
    mixture = PosteriorMixture(spec, parameters, spec.build_matrices(frame))
    output_frame = data.time_series.data if data.time_series else frame
    if data.has_lagged_response:
        y = _sample_autoregressive_response(mixture, rng)
    else:
        y = np.full(len(output_frame), np.nan)
        y[data.row_indices if data.time_series else slice(None)] = simulate_response(
            mixture, mixture.rows, spec.mixing.build_sequence_index(data), rng
        )
    # Drop the observed response, since the model's formula would otherwise read it again.
    intervals = get_source_columns(data.observation_spec.sources, INTERVAL_ARGUMENTS)
    outdated = {*data.response_only_columns, *intervals}.difference(data.covariates)
    output_frame = output_frame.drop(columns=list(outdated))
    return Simulation(
        output_frame.assign(**{data.response: y}), format_parameter_values(spec, parameters)
    )


def _expand_weighted_rows(data: ModelData) -> pd.DataFrame:
    """Repeat each row by its frequency weight, so that each observation gets an independent y."""
    if not (weight_columns := get_source_columns(data.observation_spec.sources, ["weights"])):
        return data.frame
    check_memory(
        data.observation_count * data.frame.shape[1],
        "Expanding the weighted rows",
        "Use smaller weights.",
    )
    frame = data.frame.take(np.arange(len(data.y)).repeat(data.weight.astype(int)))
    return frame.assign(**dict.fromkeys(weight_columns, 1))


def _sample_autoregressive_response(mixture: PosteriorMixture, rng: np.random.Generator) -> Floats:
    """Return a draw of y for every row of the time series, when the model has lags of y.

    The lags need initial values, so each series is forecast from its observed end, with its own
    covariates as the future covariates.
    """
    spec, data = mixture.spec, mixture.spec.data
    time_series = data.time_series
    assert time_series
    labels = time_series.get_started_series()
    if sequence_index := spec.mixing.build_sequence_index(data):
        mixture = MarkovMixture(mixture, data.y, sequence_index)
    state = ForecastState(time_series, mixture, labels)
    y = np.full(len(time_series.data), np.nan)
    for label in labels:
        is_in_series = (time_series.series_labels == label).to_numpy()
        future = time_series.data[is_in_series]
        series = label if time_series.time_index.series else None
        y[is_in_series] = simulate_forecast(state, len(future), future, series, 1, rng).paths[0]
    return y
