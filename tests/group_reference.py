"""An independent implementation of group-level terms; see `tests.reference`."""

import numpy as np
from scipy import stats


def list_other_priors(spec):
    """Return `spec.priors` without those of the group-level terms."""
    names = tuple(f"{term.name}_" for term in spec.group_terms)
    return [prior for prior in spec.priors if not prior.name.startswith(names)]


def _get_beta_shapes(term):
    """Return the shapes that make the correlation matrix uniform (Lewandowski et al., 2009)."""
    return np.array([(len(term.design.labels) - column) / 2 for _, column in term.pairs])


def draw_prior(spec, rng):
    point = {}
    for term in spec.group_terms:
        count, shapes = term.covariance_index.max() + 1, _get_beta_shapes(term)
        point[f"{term.name}_sd"] = term.scale * abs(rng.standard_t(3, (count, term.shape[1])))
        if term.pairs:
            point[f"{term.name}_correlation"] = 2 * rng.beta([shapes] * count, shapes) - 1
        if term.inclusion < 1:
            point[f"{term.name}_included"] = np.array(rng.binomial(1, term.inclusion))
        point[f"{term.name}_standardized"] = rng.normal(size=term.shape)
    return point


def compute_log_prior(spec, point):
    total = 0.0
    for term in spec.group_terms:
        total += np.log(2 * stats.t.pdf(point[f"{term.name}_sd"], 3, scale=term.scale)).sum()
        total += stats.norm.logpdf(point[f"{term.name}_standardized"]).sum()
        total += stats.bernoulli.logpmf(point.get(f"{term.name}_included", 1), term.inclusion)
        if term.pairs:
            shapes = _get_beta_shapes(term)
            total += stats.beta.logpdf(
                point[f"{term.name}_correlation"], shapes, shapes, -1, 2
            ).sum()
    return total


def build_correlation_factor(pairs, partial_correlations, size):
    factor = np.zeros((size, size))
    for (row, column), value in zip(pairs, partial_correlations, strict=True):
        factor[row, column] = value * np.sqrt(1 - factor[row] @ factor[row])
    return factor + np.diag(np.sqrt(1 - (factor**2).sum(axis=1)))


def compute_group_contribution(spec, name, point, matrices):
    """Return what the group-level terms add to the predictor `name` (component or 1, row)."""
    total = 0.0
    for term in spec.group_terms:
        if term.predictor_name != name:
            continue
        matrix, by_set = matrices[-1][:, spec.observation_spec.level_columns[term.key]], []
        pairs = zip(term.covariance_index, point[f"{term.name}_standardized"], strict=True)
        for index, standardized in pairs:
            partial = point[f"{term.name}_correlation"][index] if term.pairs else []
            factor = build_correlation_factor(term.pairs, partial, len(standardized))
            effects = np.diag(point[f"{term.name}_sd"][index]) @ factor @ standardized
            by_set.append((matrix[:, 1:] * effects.T[matrix[:, 0].astype(int)]).sum(axis=1))
        total = total + point.get(f"{term.name}_included", 1) * term.sharing_matrix @ by_set
    return total
