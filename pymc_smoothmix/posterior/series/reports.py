"""The tables behind the methods of `Fit` for Markov mixtures."""

from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.data.time_series import SequenceIndex
from pymc_smoothmix.model.mixing.markov import MarkovMixing
from pymc_smoothmix.model.mixing.stationary import compute_stationary_distribution
from pymc_smoothmix.model.parameters import Parameters
from pymc_smoothmix.posterior.draws import PosteriorDraws
from pymc_smoothmix.posterior.series.hidden_markov import HiddenMarkovProcess
from pymc_smoothmix.posterior.series.linear_process import LinearProcess, has_closed_form
from pymc_smoothmix.posterior.series.moments import StationaryProcess
from pymc_smoothmix.posterior.series.response_lags import ResponseLags
from pymc_smoothmix.posterior.series.simulated_process import SimulatedProcess
from pymc_smoothmix.posterior.series.states import compute_state_probabilities, decode_states
from pymc_smoothmix.prediction.heavy_tails import summarize_draws
from pymc_smoothmix.prediction.mixtures.markov import MarkovMixture
from pymc_smoothmix.prediction.mixtures.posterior import PosteriorMixture
from pymc_smoothmix.validation import validate_boolean, validate_names, validate_positive_integer


def tabulate_states(draws: PosteriorDraws, kind: Any, data: Any) -> Any:
    """Return the state probabilities or Viterbi path of the training rows, or of later `data`."""
    parameters = _get_markov_parameters(draws)
    validate_names([kind], ("filtered", "predicted", "smoothed", "viterbi"), "`kind` of states")
    if data is None:
        mixture, index = draws.training_mixture, None
    else:
        mixture, index, *_ = draws.forecast_state.advance(data)
    if not isinstance(mixture, MarkovMixture):
        raise ValueError(
            "`data` contains no time step: it is empty, or its rows only initialise the lags of a "
            "new series."
        )
    if index is None:
        index, steps = _get_training_steps(draws, mixture)
    else:
        steps = mixture.sequence_index.row_steps

    stride = draws.spec.mixing.components_per_state
    state_labels = draws.component_labels[:, ::stride] // stride
    # The sampler's index (draw, history) of each relabelled history.
    states = np.ndindex((draws.spec.state_count,) * (1 + draws.spec.mixing.order))
    digits = state_labels[:, np.array(list(states))]
    histories = digits @ draws.spec.state_count ** np.arange(digits.shape[2])[::-1]
    relabeled = MarkovMixture(
        PosteriorMixture(draws.spec, parameters, mixture.matrices),
        mixture.y,
        mixture.sequence_index,
        [None if x is None else np.take_along_axis(x, histories, 1) for x in mixture.filtered],
    )
    if kind == "viterbi":
        return pd.Series(decode_states(relabeled)[steps], index, name="state")
    columns = pd.RangeIndex(draws.spec.state_count, name="state")
    return pd.DataFrame(compute_state_probabilities(relabeled, kind)[steps], index, columns)


def summarize_transitions(draws: PosteriorDraws, data: Any, ci_prob: float) -> pd.DataFrame:
    """Summarise each probability of the transition matrix."""
    return _summarize_by_row(draws, data, lambda matrix: matrix, ci_prob, np.inf)


def summarize_stationary_distribution(
    draws: PosteriorDraws, data: Any, ci_prob: float
) -> pd.DataFrame:
    """Summarise the stationary probability of each state."""
    compute = partial(compute_stationary_distribution, state_count=draws.spec.state_count)
    return _summarize_by_row(draws, data, compute, ci_prob, np.inf)


def summarize_durations(draws: PosteriorDraws, data: Any, ci_prob: float) -> pd.DataFrame:
    """Summarise the expected sojourn time in each state, 1/(1 − p_ii)."""

    def compute_durations(transition: Floats) -> Floats:
        # Summing the off-diagonal entries avoids the cancellation in 1 − p_ii.
        return 1 / (transition * (1 - np.eye(transition.shape[-1]))).sum(axis=-1)

    return _summarize_by_row(draws, data, compute_durations, ci_prob, len(draws.y))


def summarize_moments(draws: PosteriorDraws, ci_prob: float) -> pd.DataFrame:
    """Summarise the stationary mean, sd, skewness and kurtosis of y."""
    moments = _build_stationary_process(draws).compute_moments().T
    index = pd.Index(["mean", "sd", "skewness", "kurtosis"], name="moment")
    # Only the first two have the units of y.
    thresholds = {slice(2): draws.training_mixture.outlier_threshold, slice(2, 4): len(draws.y)}
    return pd.concat(
        summarize_draws(moments[rows], index[rows], ci_prob, threshold)
        for rows, threshold in thresholds.items()
    )


def summarize_autocorrelation(
    draws: PosteriorDraws, lags: int, squared: bool, ci_prob: float
) -> pd.DataFrame:
    """Summarise the autocorrelation of y, or of (y − E y)² if `squared`, at lags 1 to `lags`."""
    lag_count = validate_positive_integer("lags", lags)
    power = 2 if validate_boolean(squared, "squared") else 1
    values = _build_stationary_process(draws).compute_autocorrelation(lag_count, power)
    return summarize_draws(values.T, pd.RangeIndex(1, lag_count + 1, name="lag"), ci_prob, np.inf)


def _get_markov_parameters(draws: PosteriorDraws) -> Parameters:
    if not draws.spec.mixing.is_sequential:
        raise ValueError(
            "This model has no Markov states. Use `smx.markov_mixture` or "
            "`smx.compound_markov_mixture` with `states` of at least 2."
        )
    return draws.relabeled_parameters


def _get_training_steps(draws: PosteriorDraws, mixture: MarkovMixture) -> tuple[pd.Index, Ints]:
    """Return the row label and the sequence index of every time step, even if its y is missing."""
    time_series, step_count = draws.spec.data.time_series, len(mixture.sequence_index.series_starts)
    if not (time_series and draws.has_original_data):
        return pd.RangeIndex(step_count), np.arange(step_count)
    is_step = time_series.compute_step_mask()
    labels = time_series.series_labels[is_step]
    steps = SequenceIndex.from_labels(labels, np.ones(step_count, bool)).row_steps
    return time_series.data.index[is_step], steps


def _summarize_by_row(
    draws: PosteriorDraws,
    data: Any,
    function: Callable[[Floats], Floats],
    ci_prob: float,
    outlier_threshold: float,
) -> pd.DataFrame:
    """Summarise `function`, which maps transition matrices to values for each state or pair.

    The matrices are those at the rows of `data`, or else that at the means of the covariates.
    """
    parameters, spec = _get_markov_parameters(draws), draws.spec
    levels: dict[str, Any] = {}
    matrices = parameters.transition[:, None]
    if data is not None:
        mixing, effects = cast(MarkovMixing, spec.mixing), spec.predictors[-1].fixed_effects
        if mixing.has_constant_transitions:
            raise ValueError("This model's transitions have no covariates. Remove `data`.")
        frame = spec.data.prepare_columns(data, effects.design)
        levels["row"] = frame.index.to_flat_index()
        matrices = mixing.compute_transitions(parameters, effects.build_basis(frame))
    values = function(matrices)
    levels |= dict.fromkeys(["state", "next_state"][: values.ndim - 2], range(spec.state_count))
    index = pd.MultiIndex.from_product(list(levels.values()), names=list(levels))
    labels = index if len(levels) > 1 else pd.RangeIndex(spec.state_count, name="state")
    return summarize_draws(values.reshape(len(values), -1).T, labels, ci_prob, outlier_threshold)


def _build_stationary_process(draws: PosteriorDraws) -> StationaryProcess:
    """Choose an exact method for the stationary moments if one applies, else simulation."""
    spec, parameters = draws.spec, _get_markov_parameters(draws)
    for term in spec.group_terms:
        raise ValueError(
            f"The long-run moments of y differ between the levels of {term.label}. For the "
            "distribution of one level, use `fit.predict_long_run` or `fit.forecast`."
        )
    if not spec.data.has_lagged_response:
        return HiddenMarkovProcess(spec, parameters)
    if spec.mixing.predictors:
        raise ValueError(
            "The long-run moments are not available with `autoregressive`, or with `transition` "
            "and lags of y. For the distribution at a distant horizon, use `fit.forecast`."
        )
    lags = ResponseLags(spec)
    process_type = LinearProcess if has_closed_form(spec, lags) else SimulatedProcess
    return process_type(spec, parameters, lags)
