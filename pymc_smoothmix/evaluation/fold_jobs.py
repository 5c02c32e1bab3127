"""The jobs of a cross-validation: each fits a model without one fold, and scores that fold."""

from collections.abc import Sequence
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
from scipy.special import softmax

from pymc_smoothmix.api.backends.compiled_chains import match_step_class
from pymc_smoothmix.api.jobs import describe_failure
from pymc_smoothmix.api.sampling import sample_posterior
from pymc_smoothmix.api.sampling_options import validate_sampling_options
from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.distributions.inspection import view_mixture
from pymc_smoothmix.evaluation.cross_validation_result import MIN_JOINT_ESS, CrossValidation
from pymc_smoothmix.evaluation.folds import select_fold_rows, split_model_data, split_weighted_rows
from pymc_smoothmix.evaluation.holdout_units import (
    find_first_rows,
    get_holdout_units,
    get_unit_indices,
)
from pymc_smoothmix.evaluation.joint_score import estimate_average_error, estimate_joint_score
from pymc_smoothmix.evaluation.refitting import find_new_level_rows, get_unedited_spec, rebuild_spec
from pymc_smoothmix.evaluation.scores import ScoredObservations
from pymc_smoothmix.model.spec import ModelSpec
from pymc_smoothmix.posterior.diagnostics.convergence import Convergence
from pymc_smoothmix.posterior.predictions import build_prediction_inputs
from pymc_smoothmix.prediction.mixtures.base import log_mean_exp
from pymc_smoothmix.validation import validate_names
from pymc_smoothmix.zoo.assembly import build_model


class FoldResult(NamedTuple):
    """The scores of one fold's holdout units."""

    pointwise: Floats  # (unit,)
    first_rows: Ints  # (unit,): the first row of each unit, as an index into the test rows
    record: dict[str, Any]  # the fold's row of `CrossValidation.folds`
    convergence_failure: str | None = None  # the diagnostic message if the fit did not converge


def describe_fold_failure(outcome: FoldResult | Exception) -> str | None:
    """Return the predicate of a warning about a fold's fit, or None if the fit converged."""
    if isinstance(outcome, Exception):
        return describe_failure(outcome)
    return outcome.convergence_failure and f"is {outcome.convergence_failure}"


class FoldJobs:
    """One job for each fold of a model. The constructor validates every fold before any job runs.

    `options` are passed to `smx.fit`.
    """

    def __init__(
        self,
        model: pm.Model,
        folds: Any,
        random_seed: Any = None,
        groups: str | None = None,
        joint: str = "auto",
        **options: Any,
    ) -> None:
        validate_names([joint], ("auto", "average", "evidence"), "`joint`")
        validate_sampling_options(model, options)
        if options.get("trace") is not None:
            raise ValueError("The folds cannot share one `trace` backend. Remove the option.")
        spec = get_unedited_spec(model)
        if (
            spec.has_weighted_units
            and groups is None
            and isinstance(folds, Integral)
            and 2 <= int(folds) <= spec.data.observation_count
        ):
            frame, folds = split_weighted_rows(spec.data, int(folds))
            spec = spec.rebuild(frame)
        self._data = data = spec.data
        self._splits = split_model_data(folds, data, groups)

        self.jobs = []
        rngs = np.random.default_rng(random_seed).spawn(len(self._splits))
        for (fold, (train, test)), rng in zip(self._splits.items(), rngs, strict=True):
            try:
                training_frame, test_frame = select_fold_rows(data, train, test)
                training_spec = rebuild_spec(
                    spec, training_frame, data.y[train], data.frame.iloc[test]
                )
            except ValueError as error:
                raise ValueError(f"Fold {fold!r} cannot be fitted and scored. {error}") from error
            self.jobs.append(partial(_score_fold, training_spec, test_frame, joint, rng, options))

        test_rows = np.sort(np.concatenate([test for _, test in self._splits.values()]))
        matrices = data.observation_spec.build_matrices(data.frame.iloc[test_rows])
        _, observation_data = data.observation_spec.split_matrices(matrices)
        self.observations = ScoredObservations.from_response(
            spec.family, observation_data, data.y[test_rows]
        )
        _compile_step_method(model)

    def collect_results(self, outcomes: Sequence[FoldResult | Exception]) -> CrossValidation:
        """Combine the outcomes of `jobs`. The units of a failed fold score NaN."""
        units = get_holdout_units(self._data)
        first_rows, scores, records = [], [], []
        for (_, test), outcome in zip(self._splits.values(), outcomes, strict=True):
            if isinstance(outcome, Exception):
                unit_rows = find_first_rows(units.indices[test])
                record = {"error": describe_failure(outcome)}
                outcome = FoldResult(np.full(len(unit_rows), np.nan), unit_rows, record)
            first_rows.append(test[outcome.first_rows])
            scores.append(outcome.pointwise)
            records.append(outcome.record)
        rows = np.concatenate(first_rows)
        order = np.argsort(rows, kind="stable")
        index = units.labels[rows[order]]
        return CrossValidation(
            pd.Series(np.concatenate(scores)[order], index, name="elpd"),
            pd.Series(units.weights[rows[order]], index, name="weight"),
            pd.DataFrame(records, pd.Index(list(self._splits), name="fold")),
            self.observations,
        )


def _compile_step_method(model: pm.Model) -> None:
    """Compile the model's kernels in this process, so that the workers need not each do so."""
    if step_class := match_step_class(view_mixture(model)):
        step_class(model=model)


def _score_fold(
    training_spec: ModelSpec,
    test_frame: pd.DataFrame,
    joint: str,
    rng: np.random.Generator,
    options: dict[str, Any],
) -> FoldResult:
    options = {"random_seed": rng, "cores": 1, "quiet": True, **options}
    fit, extension_error = sample_posterior(build_model(training_spec), **options)
    mixture, _, y = build_prediction_inputs(fit.draws, test_frame)
    assert y is not None
    observations = ScoredObservations.from_response(mixture.family, mixture.observation_data, y)
    crps = observations.compute_mean_crps(mixture, y)
    first_rows = find_first_rows(get_unit_indices(mixture.observation_data, len(observations.y)))

    unit_mixture, unit_y = mixture.get_holdout_units(y)
    units = np.flatnonzero(~np.isnan(unit_y))
    pointwise, joint_log_likelihood = unit_mixture.compute_log_scores(units, unit_y[units])
    if mixture.parameters.groups:  # The joint density needs independent effects of new levels.
        joint_mixture, _ = mixture.condition_on_new_levels(rng).get_holdout_units(y)
        _, joint_log_likelihood = joint_mixture.compute_log_scores(units, unit_y[units])
    average = float(log_mean_exp(joint_log_likelihood))
    joint_ess = 1 / np.sum(softmax(joint_log_likelihood) ** 2)
    needs_ratio = joint == "evidence" or (joint == "auto" and not joint_ess >= MIN_JOINT_ESS)
    ratio = None
    # The training model has no variables for a new level, so it cannot be fitted to those rows.
    if needs_ratio and not find_new_level_rows(mixture).any():
        ratio = estimate_joint_score(fit, test_frame, rng, options)
    convergence = fit.convergence
    record = {
        "rows": len(units),
        "elpd": unit_mixture.row_weights[units] @ pointwise,
        "joint": ratio.value if ratio else average,
        "joint_method": "evidence" if ratio else "average",
        "joint_se": ratio.se if ratio else estimate_average_error(joint_log_likelihood),
        "joint_average": average,
        "joint_ess": joint_ess,
        "observations": observations.weight.sum(),
        "crps": crps,
        "draws": fit.log_likelihood.sizes["draw"],
        "ess": convergence.ess if isinstance(convergence, Convergence) else np.nan,
        "r_hat": convergence.r_hat if isinstance(convergence, Convergence) else np.nan,
        "converged": convergence.ok,
    }
    message = fit.verdict
    if extension_error:
        message += f" Extending it raised {extension_error!r}."
    return FoldResult(pointwise, first_rows, record, None if convergence.ok else message)
