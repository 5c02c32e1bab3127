"""Markov mixtures with logit transitions and autoregression, by enumerating all state paths."""

from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
from scipy import special, stats

import pymc_smoothmix as smx
from tests import reference
from tests.cases import PRIORS

CASES = {
    "transition": {"transition": "~ z + w", "select": True},
    "three states": {"transition": "~ z", "states": 3, "initial": "stationary", "series": "id"},
    "hamilton": {"autoregressive": 2, "switching": {"sigma": False}},
    "everything": {
        "transition": "~ z",
        "autoregressive": 2,
        "series": "id",
        "formulas": {"sigma": "~ w"},
        "switching": {"mu": ["Intercept", "x"], "ar": ["lag(y)"]},
        "select": True,
    },
}


def make_frame(row_count, seed=0):
    frame = pd.DataFrame(np.random.default_rng(seed).normal(size=(row_count, 4)), columns=[*"xwzy"])
    return frame.assign(x=3 + 2 * frame.x, id=np.arange(row_count) % 2)


def build_case_model(case, frame):
    """Use informative priors of fixed scale, under which a short series mixes well."""
    arguments = CASES[case]
    priors = PRIORS["gaussian"] | {"transition": {"sd": 1}}
    priors |= {"ar": {"sd": 0.4}} if "autoregressive" in arguments else {}
    return smx.markov_mixture("y ~ x + w", frame, priors=priors, **arguments)


def draw_prior_points(model, count, seed=0):
    draws = pm.draw(model.free_RVs, count, random_seed=seed, mode="FAST_COMPILE")
    return [
        {rv.name: x[i] for rv, x in zip(model.free_RVs, draws, strict=True)} for i in range(count)
    ]


class SeriesModel(NamedTuple):
    """One series at one point. The arrays include the `order` rows that only supply lags."""

    mu: np.ndarray  # (state, row)
    sigma: np.ndarray  # (state, row)
    phi: np.ndarray  # (state, lag)
    transition: np.ndarray  # (row, state, next state)
    initial: np.ndarray  # (state,)

    @property
    def order(self):
        return self.phi.shape[1]

    def compute_location(self, y, paths, t):
        """Return the mean (path,) of y_t given earlier y and the states `paths` (path, row)."""
        lags = range(1, self.order + 1)
        terms = (
            self.phi[paths[:, t], i - 1] * (y[t - i] - self.mu[paths[:, t - i], t - i])
            for i in lags
        )
        return self.mu[paths[:, t], t] + sum(terms)

    def enumerate_paths(self, y):
        """Return all paths (path, row), and the log joint density of each with `y` (path, row).

        Column t covers the whole path and y up to t. A NaN in `y` has no density.
        """
        paths = np.array(list(product(range(len(self.mu)), repeat=len(y))))
        rows = np.arange(1, len(y))
        log_prior = np.log(self.transition[rows, paths[:, :-1], paths[:, 1:]]).sum(axis=1)
        terms = np.zeros(paths.shape)
        for t in range(self.order, len(y)):
            location = self.compute_location(y, paths, t)
            terms[:, t] = stats.norm.logpdf(y[t], location, self.sigma[paths[:, t], t])
        log_prior += np.log(self.initial[paths[:, 0]])
        return paths, log_prior[:, None] + np.nan_to_num(terms).cumsum(axis=1)

    def simulate_response(self, y, rng):
        """Return `y` with all but its first `order` values redrawn."""
        y, path = y.copy(), np.zeros((1, len(y)), dtype=int)
        for t in range(len(y)):
            probabilities = self.transition[t, path[0, t - 1]] if t else self.initial
            path[0, t] = rng.choice(len(probabilities), p=probabilities)
            if t >= self.order:
                y[t] = rng.normal(self.compute_location(y, path, t)[0], self.sigma[path[0, t], t])
        return y


def build_series_models(spec, point, frame):
    """Yield the row indices of each series in `frame`, with its `SeriesModel`."""
    names, state_count = [predictor.name for predictor in spec.predictors], spec.state_count
    order = len(spec.data.designs["ar"].columns) if "ar" in names else 0
    matrices = [
        np.eye(1 + order) if name == "ar" else predictor.fixed_effects.build_basis(frame)
        for name, predictor in zip(names, spec.predictors, strict=True)
    ]
    eta = dict(zip(names, reference.compute_linear_predictors(spec, point, matrices), strict=True))
    phi = eta["ar"][:, 1:] if order else np.empty((state_count, 0))
    transitions = special.softmax(eta["transition"].T.reshape(-1, state_count, state_count), -1)
    labels = frame.id.to_numpy() if spec.config.time_index.series else np.zeros(len(frame))
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        transition = transitions[rows]
        transition[:order] = transition[order]
        initial = point.get("initial", np.linalg.matrix_power(transition[0], 2**20)[0])
        mu, sigma = eta["mu"][:, rows], np.exp(eta["sigma"][:, rows])
        yield rows, SeriesModel(mu, sigma, phi, transition, initial / initial.sum())


def compute_log_likelihood(spec, point, frame):
    return sum(
        special.logsumexp(model.enumerate_paths(frame.y.to_numpy()[rows])[1][:, -1])
        for rows, model in build_series_models(spec, point, frame)
    )
