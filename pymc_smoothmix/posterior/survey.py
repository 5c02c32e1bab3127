"""The correction of a survey-weighted posterior for its design (Williams and Savitsky, 2021).

Raising each row's likelihood to its weight w_i centres the posterior on the population, but its
covariance Σ is not the sampling variance of that centre. The draws are therefore stretched about
their mean, by the linear map that gives them the sandwich covariance.

The sandwich needs no derivatives: ψ_i = Cov(θ, log p(y_i | θ)) is the change in the posterior mean
for a unit of w_i (Giordano and Broderick, 2023). With the totals t of w_i·ψ_i in the m clusters of
each stratum, V = Σ_strata m/(m − 1)·Σ_clusters (t − t̄)(t − t̄)′. That vanishes in a direction about
which the data say nothing, so the positive part of Σ − Σ_i w_i·ψ_i·ψ_i′ is added: the part of the
posterior's variance that comes from the prior.
"""

from collections.abc import Callable

import numpy as np

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.data.survey_design import SurveyDesign, read_survey_design
from pymc_smoothmix.model.config import GATE
from pymc_smoothmix.model.parameters import Parameters
from pymc_smoothmix.prediction.mixtures.posterior import PosteriorMixture

_MIN_SINGULAR_VALUE = 1e-9  # relative; shared coefficients make the draws rank-deficient


def correct_for_design(mixture: PosteriorMixture, y: Floats) -> Parameters:
    """Return the corrected draws of a relabelled `mixture` of the training rows."""
    spec, draw_count = mixture.spec, mixture.draw_count
    coefficients = [
        values - values.mean(axis=1, keepdims=True) if predictor.name == GATE else values
        for predictor, values in zip(spec.predictors, mixture.parameters.coefficients, strict=True)
    ]
    draws = np.hstack([values.reshape(draw_count, -1) for values in coefficients])
    deviations = draws - draws.mean(axis=0)
    vectors, singular_values, _ = np.linalg.svd(
        deviations / deviations.std(axis=0).clip(1e-300), full_matrices=False
    )
    whitened = vectors[:, singular_values > _MIN_SINGULAR_VALUE * singular_values[0]]
    whitened *= np.sqrt(draw_count)

    influence = np.empty((len(y), whitened.shape[1]))
    for rows, log_density in mixture.iter_log_densities(mixture.rows, y):
        influence[rows] = log_density @ whitened / draw_count
    weighted = mixture.row_weights[:, None] * influence
    design = read_survey_design(spec.observation_spec, spec.data.frame)
    prior_covariance = _map_eigenvalues(influence.T @ weighted, lambda x: np.maximum(1 - x, 0))
    root = _map_eigenvalues(
        _estimate_total_covariance(weighted, design) + prior_covariance, np.sqrt
    )

    corrected = draws + (whitened @ root - whitened) @ (whitened.T @ deviations / draw_count)
    boundaries = np.cumsum([values[0].size for values in coefficients])[:-1]
    pairs = zip(np.split(corrected, boundaries, axis=1), coefficients, strict=True)
    return mixture.parameters._replace(coefficients=[x.reshape(like.shape) for x, like in pairs])


def _estimate_total_covariance(values: Floats, design: SurveyDesign) -> Floats:
    """Return the covariance of the sum of `values` (row, …) under sampling with replacement."""
    row_clusters, strata = design
    totals, sizes = np.zeros((len(strata), values.shape[1])), np.bincount(strata)[:, None]
    np.add.at(totals, row_clusters, values)
    means = np.zeros((len(sizes), values.shape[1]))
    np.add.at(means, strata, totals / sizes[strata])
    deviations = totals - means[strata]
    return deviations.T @ (deviations * (sizes / (sizes - 1))[strata])


def _map_eigenvalues(matrix: Floats, function: Callable[[Floats], Floats]) -> Floats:
    """Apply `function` to the eigenvalues of a positive semidefinite `matrix`."""
    eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    return (eigenvectors * function(eigenvalues.clip(0))) @ eigenvectors.T
