"""Comparison of fits, cross-validations and external log scores by accuracy or by evidence."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any, Literal

import arviz_stats as azs
import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from arviz_stats.utils import ELPDData

from pymc_smoothmix.api.fit import Fit
from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.evaluation.cross_validation_result import CrossValidation
from pymc_smoothmix.evaluation.evidence_table import tabulate_evidence
from pymc_smoothmix.evaluation.leave_future_out import (
    FutureRows,
    align_future_rows,
    score_future_rows,
)
from pymc_smoothmix.evaluation.reloo import SamplingWrapper, can_refit, resolve_refit_options
from pymc_smoothmix.evaluation.scores import ScoredObservations, apply_weights
from pymc_smoothmix.posterior.diagnostics.convergence import ConvergenceWarning
from pymc_smoothmix.posterior.loo import PARETO_K_WARNING_PREFIX
from pymc_smoothmix.posterior.predictions import build_prediction_inputs
from pymc_smoothmix.validation import validate_boolean, validate_names

MAX_REFITS = 20
_ARVIZ_OPTIONS = {"ic", "scale", "var_name", "round_to", "reference"}


@dataclass(frozen=True)
class _ModelScores:
    pointwise: Floats  # (observation,)
    observations: ScoredObservations | None = None  # None for external scores
    extra_columns: dict[str, Any] = field(default_factory=dict)
    index: pd.Index | None = None  # the labels of the scored rows, if known


def compare(
    models: Mapping[str, Any],
    data: Any = None,
    *,
    score: Literal["loo", "lfo", "evidence"] | None = None,
    initial_rows: int | None = None,
    refit: bool = True,
    **options: Any,
) -> pd.DataFrame:
    """Rank models by their expected log predictive density, or by their evidence.

    Parameters
    ----------
    models : dict
        Maps each name to a `Fit`, a result of `cross_validate`, or the log score of each row under
        an external model. All must score the same values of y in the same way.
    data : DataFrame or mapping of columns, optional
        Held-out rows on which to compute each `Fit`'s log score and CRPS.
    score : {"loo", "lfo", "evidence"}, optional
        How each `Fit` is scored without `data`: by leave-one-out, by approximate leave-future-out,
        or by `Fit.estimate_log_evidence`. The default is "lfo" if a model has lags of y, and
        otherwise "loo".
    initial_rows : int, optional
        Under "lfo", how many of the rows that all models can predict serve only for training. By
        default half of them. Each later row is predicted from the rows before it.
    refit : bool
        Whether "loo" and "lfo" refit the model for each row whose Pareto k is too high. "lfo"
        always fits it to the initial rows.
    **options
        Passed to `smx.fit` for those fits. "evidence" takes only `random_seed`.

    Returns
    -------
    pandas.DataFrame
        The table of `arviz.compare`, with the best model first and stacking weights. LOO adds the
        columns `p`, `high_k` and `refits`; "lfo" adds `rows`, `high_k` and `refits`; `data` adds
        `crps`; and a cross-validation adds `lps_joint` and `crps`. Under "evidence" the columns
        are `rank`, `log_evidence`, `se`, `log_bayes_factor` against the best model, its `dse`, the
        `probability` under equal prior odds, and whether the estimate is `ok`.

    Raises
    ------
    ValueError
        If the scores are not comparable, or LOO needs more than 20 refits of one model.
    TypeError
        If `options` are given but no model can be refitted.
    """
    if len(models) < 2:
        raise ValueError(f"`models` must be a dict of two or more models, but has {len(models)}.")
    fits = {name: model for name, model in models.items() if isinstance(model, Fit)}
    score = _resolve_score(models, fits, data, score, initial_rows)
    _validate_options(fits, score, refit, options)
    sequential_names = [name for name, fit in fits.items() if fit.spec.mixing.is_sequential]
    if sequential_names and score == "loo" and len(fits) < len(models):
        raise ValueError(
            f"The LOO score of {sequential_names[0]!r} conditions on later rows, but the other "
            'scores do not. Pass held-out later rows as `data=`, score="lfo", or the model\'s '
            "one-step-ahead scores, `fit.predict().logpdf()`."
        )
    # Check comparability before scoring, since a refit can take minutes.
    observations = {name: _get_observations(model, data) for name, model in models.items()}
    future_rows = align_future_rows(fits, initial_rows) if score == "lfo" else {}
    for name, rows in future_rows.items():
        observations[name] = _get_future_observations(rows)
    for (first_name, first), (second_name, second) in combinations(observations.items(), 2):
        if first and second and (mismatch := first.describe_mismatch(second)):
            raise ValueError(f"{first_name!r} and {second_name!r} cannot be compared: {mismatch}.")
    if score == "evidence":
        return tabulate_evidence(fits, options.get("random_seed"))
    scores = {
        name: _score_future(model, future_rows[name], refit, options)
        if name in future_rows
        else _score_model(name, model, data, refit, options)
        for name, model in models.items()
    }
    _validate_alignment(scores)
    table = azs.compare(
        {name: _to_elpd_data(entry.pointwise) for name, entry in scores.items()}, round_to="none"
    )
    extra_columns = pd.DataFrame(
        {name: entry.extra_columns for name, entry in scores.items()}, dtype=object
    ).T
    return table.drop(columns=["p", "diag_elpd"]).join(extra_columns.infer_objects())


def _resolve_score(
    models: Mapping[str, Any], fits: Mapping[str, Fit], data: Any, score: Any, initial_rows: Any
) -> Any:
    """Return how the fits are scored, which is None on held-out `data`."""
    for name, value in {"data": data, "score": score}.items():
        if value is not None and not fits:
            raise ValueError(
                f"`{name}` is only used to score a Fit, and `models` has none. Remove `{name}`."
            )
    if score is not None:
        validate_names([score], ("loo", "lfo", "evidence"), "`score`")
        if data is not None:
            raise ValueError(f"score={score!r} uses only the training rows. Remove it or `data`.")
    elif data is None:
        score = "lfo" if any(fit.spec.data.has_lagged_response for fit in fits.values()) else "loo"
    if initial_rows is not None and score != "lfo":
        raise ValueError('`initial_rows` applies only to score="lfo". Pass that, or remove it.')
    if score == "evidence" and (names := [name for name in models if name not in fits]):
        raise TypeError(f'score="evidence" needs a Fit, but models[{names[0]!r}] is not one.')
    return score


def _validate_options(
    fits: Mapping[str, Fit], score: str | None, refit: bool, options: dict[str, Any]
) -> None:
    """Reject invalid or unusable arguments, whether or not a row turns out to need a refit."""
    validate_boolean(refit, "refit")
    if arviz_options := sorted(options.keys() & _ARVIZ_OPTIONS):
        raise TypeError(
            f"`compare` has no option(s) {arviz_options}: it reports log scores by LOO, on `data`, "
            "or from `smx.cross_validate`. For ArviZ's options, pass each `fit.idata` to "
            "`az.compare`."
        )
    refittable_fits = [
        fit
        for fit in fits.values()
        if score == "lfo" or (score == "loo" and refit and can_refit(fit))
    ]
    names = options.keys() - ({"random_seed"} if score == "evidence" else set())
    if names and not refittable_fits:
        raise TypeError(
            f"The option(s) {sorted(names)} apply to refits, but nothing is refitted with `data`, "
            "for the evidence, or without a Fit, nor by LOO with refit=False, a time series or "
            "weighted rows. Remove the option(s)."
        )
    for fit in refittable_fits:
        resolve_refit_options(fit, options)


def _get_observations(model: Any, data: Any) -> ScoredObservations | None:
    """Return the observations that `model` is scored on, or None for external scores."""
    if isinstance(model, CrossValidation):
        return model.observations
    if not isinstance(model, Fit):
        return None
    mixture, _, y = build_prediction_inputs(model.draws, data)
    if y is None or np.isnan(y).all():
        raise ValueError(
            f"`data` must contain values of the response {model.spec.data.response!r}."
        )
    return ScoredObservations.from_response(mixture.family, mixture.observation_data, y)


def _get_future_observations(rows: FutureRows) -> ScoredObservations:
    data = rows.spec.data
    observations = ScoredObservations.from_response(
        rows.spec.family, data.get_observation_data(), data.y
    )
    return observations.select_rows(rows.is_scored)


def _score_future(fit: Fit, rows: FutureRows, refit: bool, options: dict[str, Any]) -> _ModelScores:
    rng = np.random.default_rng(options.get("random_seed"))
    scores = score_future_rows(rows, refit, rng, resolve_refit_options(fit, options))
    extra_columns = {
        "rows": len(scores.pointwise),
        "high_k": scores.high_k_count,
        "refits": scores.fit_count,
    }
    index = rows.spec.data.frame.index[rows.is_scored]
    return _ModelScores(scores.pointwise, _get_future_observations(rows), extra_columns, index)


def _score_model(
    name: str, model: Any, data: Any, refit: bool, options: dict[str, Any]
) -> _ModelScores:
    if isinstance(model, CrossValidation):
        return _extract_cross_validation_scores(name, model)
    if isinstance(model, pm.Model):
        raise TypeError(
            f"models[{name!r}] is an unfitted model. Pass the result of `smx.fit` or "
            "`smx.cross_validate`."
        )
    if not isinstance(model, Fit):
        index = model.index if isinstance(model, pd.Series) else None
        return _ModelScores(np.asarray(model, dtype=float), index=index)
    if not model.diagnosis.ok:
        warnings.warn(f"{name!r} is {model.verdict}", ConvergenceWarning, stacklevel=4)
    return _score_fit(name, model, data, refit, options)


def _extract_cross_validation_scores(name: str, result: CrossValidation) -> _ModelScores:
    """Return the scores of `result`, with each weighted row repeated once per observation."""
    if "error" in result.folds:
        raise ValueError(f"A fold of {name!r} {result.folds['error'].dropna().iloc[0]}")
    pointwise = apply_weights(result.pointwise, result.weights.to_numpy())
    extra_columns = {"lps_joint": result.lps_joint, "crps": result.crps}
    return _ModelScores(pointwise.to_numpy(), result.observations, extra_columns, pointwise.index)


def _score_fit(
    name: str, fit: Fit, data: Any, refit: bool, options: dict[str, Any]
) -> _ModelScores:
    """Score `fit` on the held-out `data`, or by LOO if `data` is None."""
    mixture, index, y = build_prediction_inputs(fit.draws, data)
    assert y is not None
    observations = ScoredObservations.from_response(mixture.family, mixture.observation_data, y)
    index = index[~np.isnan(y)]
    if data is None:
        loo, refit_count = _compute_loo(name, fit, refit, options)
        high_k_count = int((loo.pareto_k > loo.good_k).sum())
        extra_columns = {"p": loo.p, "high_k": high_k_count, "refits": refit_count}
        return _ModelScores(loo.elpd_i.values, observations, extra_columns, index)
    crps = observations.compute_mean_crps(mixture, y)
    mixture, y = mixture.get_holdout_units(y)
    units = np.flatnonzero(~np.isnan(y))
    pointwise = apply_weights(
        pd.Series(mixture.logpdf(units, y[units])), mixture.row_weights[units]
    ).to_numpy()
    return _ModelScores(pointwise, observations, {"crps": crps}, index)


def _compute_loo(name: str, fit: Fit, refit: bool, options: dict[str, Any]) -> tuple[Any, int]:
    """Return PSIS-LOO with exact scores for the units of high Pareto k, and the refit count."""
    if not (refit and can_refit(fit)):
        return fit.loo(), 0
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", PARETO_K_WARNING_PREFIX)
        loo = fit.loo()
    high_k_units = np.flatnonzero(loo.pareto_k > loo.good_k).tolist()
    if len(high_k_units) > MAX_REFITS:
        raise ValueError(
            f"LOO needs {len(high_k_units)} refits of {name!r}, but the limit is {MAX_REFITS}. "
            "Compare the results of `smx.cross_validate`, or pass refit=False."
        )
    if not high_k_units:
        return loo, 0
    wrapper = SamplingWrapper(fit, **options)
    units = [unit for unit in high_k_units if wrapper.can_leave_out(unit)]
    # `az.reloo` gives the same result, but loads the log-likelihood of every draw and row.
    for unit in units:
        score = wrapper.score_left_out(unit)
        loo.p -= score - float(loo.elpd_i[unit])
        loo.elpd_i[unit], loo.pareto_k[unit] = score, 0
    return loo, len(units)


def _validate_alignment(scores: Mapping[str, _ModelScores]) -> None:
    """Check that all scores are finite and of equal length, and that external labels match."""
    entries = list(scores.values())
    reference = next((entry for entry in entries if entry.observations), entries[0])
    for name, entry in scores.items():
        is_finite = np.isfinite(entry.pointwise)
        if entry.pointwise.shape != (reference.pointwise.size,) or not is_finite.all():
            raise ValueError(
                f"{name!r} must have a finite log score for each of the "
                f"{reference.pointwise.size:,} observations, but has {is_finite.sum():,}."
            )
        if entry.observations or entry.index is None or reference.index is None:
            continue
        if len(reference.index) == len(entry.index) and not entry.index.equals(reference.index):
            raise ValueError(
                f"The index of {name!r} differs from the index of the scored rows. Align them, or "
                "pass `.to_numpy()` if the rows are in the same order."
            )


def _to_elpd_data(pointwise: Floats) -> ELPDData:
    return ELPDData(
        elpd=pointwise.sum(),
        se=np.sqrt(len(pointwise) * pointwise.var(ddof=1)),
        p=np.nan,
        n_samples=0,
        n_data_points=len(pointwise),
        scale="log",
        warning=False,
        good_k=np.nan,
        elpd_i=xr.DataArray(pointwise, dims="row"),
    )
