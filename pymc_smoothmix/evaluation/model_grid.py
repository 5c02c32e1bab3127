"""Cross-validated scores over a grid of families, sharing schemes and component counts."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from itertools import islice, product
from typing import Any

import pandas as pd
import pymc as pm

from pymc_smoothmix.api.jobs import describe_failure, run_jobs
from pymc_smoothmix.evaluation.fold_jobs import FoldJobs, describe_fold_failure
from pymc_smoothmix.families.registry import get_family
from pymc_smoothmix.posterior.diagnostics.convergence import ConvergenceWarning
from pymc_smoothmix.validation import validate_names
from pymc_smoothmix.zoo.smooth_mixture import smooth_mixture

type _GridKey = tuple[str, str, int]  # family name, sharing label, component count


def sweep(
    formula: str,
    data: Any,
    *,
    components: Sequence[int] = (1, 2, 3),
    families: Sequence[Any] = ("gaussian",),
    sharings: Sequence[str | Mapping[str, str]] = ("separate",),
    score: str = "elpd",
    folds: Any = 4,
    sampling: Mapping[str, Any] | None = None,
    executor: Executor | None = None,
    **arguments: Any,
) -> pd.DataFrame:
    """Cross-validate a smooth mixture for each family, sharing scheme and component count.

    Parameters
    ----------
    formula : str
        The formula of every model.
    data : DataFrame or mapping of columns
        The data of every model.
    components : sequence of int
        The component counts. Sharing does not affect a one-component model, so it is fitted once
        for each family.
    families : sequence of str or Family
        The families, whose names must be unique.
    sharings : sequence of str or dict
        The values of `smooth_mixture`'s `sharing`. A family ignores the entries of `sharings` and
        `formulas` for parameters that it does not have.
    score : {"elpd", "lps_joint", "crps"}
        The attribute of each `CrossValidation` to report.
    folds : int, sequence or splitter
        As in `cross_validate`.
    sampling : dict, optional
        Further arguments of `cross_validate`.
    executor : concurrent.futures.Executor, optional
        Runs the fits instead of local processes. The folds of all models are submitted together.
    **arguments
        Passed to `smooth_mixture`.

    Returns
    -------
    pandas.DataFrame
        The scores, with a row for each (family, sharing) and a column for each component count.
        If a fit fails, the model's entry is the error message.
    """
    validate_names([score], ("elpd", "lps_joint", "crps"), "`score`")
    models = _build_models(
        formula, data, _to_list(components), _to_list(families), _to_list(sharings), arguments
    )
    if score == "crps" and arguments.get("interval") is not None:
        raise ValueError('An `interval` response has no CRPS. Use score="elpd".')
    options = dict(sampling or {})
    executor, cores = options.pop("executor", executor), options.pop("cores", None)
    progress_title = "Fits" if options.pop("progressbar", True) else None
    if score != "lps_joint":  # The ratio of evidences would cost a second fit of each fold.
        options.setdefault("joint", "average")
    folds = list(folds) if isinstance(folds, Iterator) else folds
    jobs_by_model = {key: FoldJobs(model, folds, **options) for key, model in models.items()}
    for key, fold_jobs in jobs_by_model.items():
        reference = next(iter(jobs_by_model.values())).observations
        if mismatch := reference.describe_mismatch(fold_jobs.observations, score != "crps"):
            raise ValueError(f"The {key[0]} family cannot be compared with the others: {mismatch}.")

    jobs = [job for fold_jobs in jobs_by_model.values() for job in fold_jobs.jobs]
    all_outcomes, scores = iter(run_jobs(jobs, executor, cores, progress_title)), {}
    for key, fold_jobs in jobs_by_model.items():
        outcomes = list(islice(all_outcomes, len(fold_jobs.jobs)))
        errors = [outcome for outcome in outcomes if isinstance(outcome, Exception)]
        result = fold_jobs.collect_results(outcomes)
        scores[key] = describe_failure(errors[0]) if errors else getattr(result, score)
        if score == "lps_joint" and not (errors or result.joint_reliable):
            message = (
                f"The joint score of {key} has an effective sample size of "
                f"{result.joint_ess:.0f}, so it is likely biased low."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        if failure := next(filter(None, map(describe_fold_failure, errors or outcomes)), None):
            warnings.warn(f"A fit of {key} {failure}", ConvergenceWarning, stacklevel=2)
    table = pd.Series(scores, name=score).rename_axis(["family", "sharing", "components"]).unstack()
    return table.reindex(list(dict.fromkeys(key[:2] for key in scores)))


def _build_models(
    formula: str,
    data: Any,
    component_counts: list[int],
    families: list[Any],
    sharings: list[str | Mapping[str, str]],
    arguments: dict[str, Any],
) -> dict[_GridKey, pm.Model]:
    family_names = [get_family(family).name for family in families]
    if len(set(family_names)) < len(families):
        raise ValueError(
            f"The names of `families` must be unique, not {family_names}. Give each custom family "
            "a distinct `name=`."
        )
    arguments = dict(arguments)
    formulas = arguments.pop("formulas", None) or {}
    shared_names = [
        name for sharing in sharings if not isinstance(sharing, str) for name in sharing
    ]
    known_names = {name for family in families for name in _get_parameter_names(family)}
    validate_names([*formulas, *shared_names], sorted(known_names), "parameter")

    models = {}
    for family, (sharing_index, sharing), component_count in product(
        families, enumerate(sharings), component_counts
    ):
        if component_count > 1 or sharing_index == 0:
            if not isinstance(sharing, str):
                sharing = _filter_settings(sharing, family)
            key = get_family(family).name, _format_sharing(sharing), component_count
            models[key] = smooth_mixture(
                formula,
                data,
                family=family,
                components=component_count,
                sharing=sharing,
                formulas=_filter_settings(formulas, family),
                **arguments,
            )
    return models


def _to_list(choices: Any) -> list[Any]:
    is_single_choice = isinstance(choices, str | Mapping) or not isinstance(choices, Iterable)
    return [choices] if is_single_choice else list(choices)


def _get_parameter_names(family: Any) -> set[str]:
    return {parameter.name for parameter in get_family(family).parameters}


def _filter_settings(settings: Mapping[str, str], family: Any) -> dict[str, str]:
    """Return the entries of `settings` whose keys are parameters of `family`."""
    parameter_names = _get_parameter_names(family)
    return {name: value for name, value in settings.items() if name in parameter_names}


def _format_sharing(sharing: str | Mapping[str, str]) -> str:
    if isinstance(sharing, str):
        return sharing
    labels = [f"{name} {scheme}" for name, scheme in sharing.items() if scheme != "separate"]
    return ", ".join(labels) or "separate"
