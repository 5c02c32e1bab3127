"""A small model of each kind, on data with two separated components."""

from functools import cache

import numpy as np
import pandas as pd
import pymc as pm

import pymc_smoothmix as smx


def simulate_frame(row_count=240):
    """Runs of 12 rows share a component, so the rows are also a panel and a Markov series."""
    rng, groups = np.random.default_rng(0), np.arange(row_count) // 12
    component = rng.integers(2, size=groups[-1] + 1)[groups]
    x, w, noise = rng.normal(size=(3, row_count))
    y = 6 * component + x + (1 + component / 2) * noise
    return pd.DataFrame(
        {
            "x": 50 + 10 * x,
            "w": w,
            "y": y,
            "id": groups,
            "site": np.arange(row_count) % 8,
            "f": rng.integers(1, 4, row_count),
            "v": rng.uniform(0.5, 2, row_count),
            "count": rng.poisson(np.exp(0.5 + 2 * component + 0.3 * x)),
            "grade": np.digitize(x + noise, [-1, 0, 1]) + 1,
            "top": y.clip(max=8),
            "lower": np.floor(y),
            "upper": np.floor(y) + 1,
            "amount": np.exp(y / 4),
            "spend": np.exp(y / 4) * (rng.random(row_count) < 0.7),
        }
    )


DATA = simulate_frame()


def build_mixture(formula="y ~ x + w", **options):
    return smx.smooth_mixture(formula, DATA, **{"components": 2} | options)


def build_user_model():
    with pm.Model() as model:
        effect = pm.Normal("effect", 0, pm.HalfNormal("spread"), shape=8)
        build_mixture("y ~ x", name="a", offset=effect[DATA["site"].to_numpy()])
    return model


MODELS = {
    "smooth": build_mixture,
    "counts": lambda: build_mixture("count ~ x", family="poisson"),
    "panel": lambda: build_mixture("y ~ x", groups="id", gate="~ 1"),
    "weighted panel": lambda: build_mixture("y ~ x", groups="id", gate="~ 1", weights="f"),
    "weights": lambda: build_mixture("y ~ x", weights="f"),
    "survey": lambda: build_mixture("y ~ x", survey_weights="v"),
    "censored": lambda: build_mixture("top ~ x", censored=(None, 8), truncated=(-9, None)),
    "interval": lambda: build_mixture("bracket ~ x", interval=("lower", "upper")),
    "family list": lambda: build_mixture("y ~ x", family=["gaussian", "student_t"]),
    "ordinal": lambda: build_mixture("grade ~ x", family="ordinal", components=1),
    "smooths": lambda: build_mixture("y ~ s(x, k=5)", gate="~ 1"),
    "group terms": lambda: build_mixture("y ~ x + (1 | site)", gate="~ 1"),
    "user model": build_user_model,
    "sagm": lambda: smx.sagm("y ~ tps(x, knots=4)", DATA),
    "normal": lambda: smx.normal_mixture("y ~ x", DATA),
    "probit": lambda: smx.smoothly_mixing_regression("y ~ x", DATA),
    "markov": lambda: smx.markov_mixture("y ~ x", DATA),
    "transition": lambda: smx.markov_mixture("y ~ x", DATA, transition="~ w"),
    "autoregressive": lambda: smx.markov_mixture("y ~ x", DATA, autoregressive=1),
    "lags": lambda: smx.markov_mixture("y ~ x + lag(y)", DATA),
    "compound": lambda: smx.compound_markov_mixture("y ~ x", DATA),
    "two-part": lambda: smx.two_part("spend ~ x", DATA),
    "two-part smooth": lambda: smx.two_part("spend ~ x", DATA, errors="smooth_mixture"),
    "variational": lambda: smx.two_part("spend ~ x", DATA),
    "Dirichlet process": lambda: smx.dirichlet_process_mixture("y ~ x", DATA),
}


@cache
def get_fit(case):
    options = {"method": "variational"} if case == "variational" else {"tune": 200}
    return smx.fit(MODELS[case](), draws=400, cores=1, random_seed=1, progressbar=False, **options)


@cache
def get_report(case):
    return get_fit(case).to_arviz(random_seed=1)
