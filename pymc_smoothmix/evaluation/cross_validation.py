"""Cross-validated log predictive scores, with the folds fitted in parallel."""

import warnings
from concurrent.futures import Executor
from typing import Any, Literal

import pymc as pm

from pymc_smoothmix.api.jobs import run_jobs
from pymc_smoothmix.api.sampling import DEFAULT_CHAINS
from pymc_smoothmix.evaluation.cross_validation_result import CrossValidation
from pymc_smoothmix.evaluation.fold_jobs import FoldJobs, describe_fold_failure
from pymc_smoothmix.posterior.diagnostics.convergence import ConvergenceWarning


def cross_validate(
    model: pm.Model,
    folds: Any = 4,
    *,
    groups: str | None = None,
    joint: Literal["auto", "average", "evidence"] = "auto",
    draws: int | None = None,
    tune: int | None = None,
    chains: int | None = DEFAULT_CHAINS,
    executor: Executor | None = None,
    cores: int | None = None,
    random_seed: Any = None,
    progressbar: bool = True,
    **kwargs: Any,
) -> CrossValidation:
    """Refit a model without each fold, and score the held-out rows.

    The scaling, knots and priors are rebuilt from each fold's training rows.

    Parameters
    ----------
    model : pymc.Model
        An unmodified model from one of the factories.
    folds : int, sequence or splitter
        A fold count (row i is in fold i mod count), a label for each row, (train, test) pairs of
        positions or masks, or a scikit-learn splitter. The groups of a panel are held out whole. A
        count is applied to those groups, or to the individual observations of weighted rows. In a
        time series the test rows must directly follow the training rows, or be whole series; each
        is predicted from all earlier rows.
    groups : str, optional
        A column whose levels are held out whole: a count in `folds` is applied to them, and a
        splitter receives them. Each row is scored with the effects of its new level integrated out.
    joint : {"auto", "average", "evidence"}
        The estimator of each fold's joint score. "average" averages the fold's likelihood over the
        draws. "evidence" is log Z(all rows) − log Z(training rows) under the fold's priors, which
        costs a second fit; it falls back to the average if either evidence is refused or not
        reliable. "auto" tries it only if the average has an effective sample size below 20.
    draws, tune, chains : int, optional
        Passed to `smx.fit`. Unless `draws` is given, a fit that has not converged is extended.
    executor : concurrent.futures.Executor, optional
        Runs the folds instead of local processes. The result does not depend on it.
    cores : int, optional
        The number of local processes. By default all available CPUs are used.
    random_seed : int or numpy.random.Generator, optional
        The seed from which the generators of the folds are spawned.
    progressbar : bool
        Whether to show a progress bar over the folds.
    **kwargs
        Passed to `smx.fit`.

    Returns
    -------
    CrossValidation
        A fold whose fit fails scores NaN, and `folds["error"]` holds its exception. If all folds
        fail, the first exception is raised.

    Raises
    ------
    ValueError
        If `folds` is invalid, or `model` was modified after its factory returned it.
    """
    fold_jobs = FoldJobs(
        model, folds, random_seed, groups, joint, draws=draws, tune=tune, chains=chains, **kwargs
    )
    outcomes = run_jobs(fold_jobs.jobs, executor, cores, "Folds" if progressbar else None)
    result = fold_jobs.collect_results(outcomes)
    for fold, outcome in zip(result.folds.index, outcomes, strict=True):
        if failure := describe_fold_failure(outcome):
            warnings.warn(f"The fit of fold {fold!r} {failure}", ConvergenceWarning, stacklevel=2)
    return result
