"""The joint score of a test fold: log Z(all rows) − log Z(training rows), a ratio of evidences.

The average of the fold's likelihood over the training posterior estimates the same quantity, but
few draws dominate it when the fold is large, and it is then biased low.
"""

from typing import Any

import numpy as np
import pandas as pd

from pymc_smoothmix.api.fit import Fit
from pymc_smoothmix.api.sampling import DEFAULT_CHAINS, sample_posterior
from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.posterior.evidence.estimation import (
    EvidenceError,
    LogEvidence,
    estimate_log_evidence,
)
from pymc_smoothmix.prediction.mixtures.base import log_mean_exp
from pymc_smoothmix.zoo.assembly import build_model, set_data


def estimate_average_error(log_likelihood: Floats) -> float:
    """Return the Monte Carlo standard error of log mean exp of `log_likelihood` (draw,).

    It is the jackknife over consecutive blocks of draws, which by default are the chains, so it
    covers autocorrelation and chains in different modes. It does not cover the average's bias.
    """
    blocks = np.array_split(np.arange(len(log_likelihood)), DEFAULT_CHAINS)
    estimates = [log_mean_exp(np.delete(log_likelihood, block)) for block in blocks]
    return float(np.sqrt((len(blocks) - 1) * np.var(estimates)))


def estimate_joint_score(
    training_fit: Fit, test_frame: pd.DataFrame, rng: np.random.Generator, options: dict[str, Any]
) -> LogEvidence | None:
    """Return log p(test y | training y), or None if either evidence is refused or not reliable.

    `options` are passed to `smx.fit` for the fit to all rows.
    """
    if (denominator := _estimate_if_reliable(training_fit, rng)) is None:
        return None
    data, model = training_fit.spec.data, build_model(training_fit.spec)
    training_frame = data.time_series.data if data.time_series else data.frame
    # Unlike a rebuilt model, this keeps the training rows' priors, scaling and knots.
    set_data(model, pd.concat([training_frame, test_frame]))
    options = {**options, "random_seed": rng.spawn(1)[0]}
    full_fit, _ = sample_posterior(model, **options)
    if (numerator := _estimate_if_reliable(full_fit, rng)) is None:
        return None
    return LogEvidence(numerator.value - denominator.value, np.hypot(numerator.se, denominator.se))


def _estimate_if_reliable(fit: Fit, rng: np.random.Generator) -> LogEvidence | None:
    if not fit.diagnosis.ok:
        return None
    try:
        evidence = estimate_log_evidence(fit.draws, True, rng)
    except EvidenceError:
        return None
    return evidence if evidence.ok else None
