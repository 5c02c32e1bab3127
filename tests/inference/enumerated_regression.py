"""The exact posterior over the terms of a Gaussian regression with a known sigma."""

import itertools

import numpy as np
from scipy import special, stats

from tests.cases import get_spec

KNOWN_SIGMA = {"mu": {"mean": 0, "sd": 2}, "sigma": {"mean": 1, "sd": 1e-5}}


def enumerate_models(model, log_prior):
    """Return all sets of terms and their posterior probabilities, for a Gaussian with sigma = 1."""
    spec = get_spec(model)
    (mu, _), y = spec.slab_terms, spec.data.y
    x = spec.build_matrices(spec.data.frame)[0][:, 1:]
    models, evidence = np.array(list(itertools.product([False, True], repeat=x.shape[1]))), []
    for included in models:
        covariance = x[:, included] @ np.linalg.solve(
            mu.prior.precision[included][:, included], x[:, included].T
        )
        evidence.append(stats.multivariate_normal.logpdf(y, cov=4 + covariance + np.eye(len(y))))
    return models, special.softmax(evidence + log_prior(models.sum(axis=1)))


def get_indicators(fit):
    return fit.idata.posterior["mu_included"].values[:, :, 0]
