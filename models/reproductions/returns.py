"""The likelihood table of Geweke's lecture: S&P 500 returns of 1990 to 1999, and the year after.

The GARCH models and the two further series come from the `arch` package.
"""

from functools import partial
from itertools import product

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from arch import arch_model
from arch.data import nasdaq, wti
from result_cache import parse_command_line, print_table
from scipy import stats

import pymc_smoothmix as smx

RETURNS = smx.datasets.sp500()
TRAINING_DAYS = 2527
GARCH_OPTIONS = {
    "Normal": {"vol": "Constant"},
    "GARCH": {},
    "EGARCH": {"vol": "EGARCH", "o": 1},
    "t-GARCH": {"dist": "t"},
}
MARKOV_FACTORIES = {
    "Markov": partial(smx.markov_mixture, states=3),
    "Compound Markov": partial(smx.compound_markov_mixture, states=3, components=2),
}
PUBLISHED = {
    "Normal": -3285.7,
    "GARCH": -3028.0,
    "EGARCH": -2998.3,
    "t-GARCH": -2959.0,
    "Compound Markov": -2967.5,
    "Smoothly mixing": -2793.9,
}


def compute_recent_returns(prices):
    """Return the last daily log returns in percent, as many as the S&P 500 series has."""
    returns = 100 * np.log(prices.dropna()).diff()
    return pd.DataFrame({"ret": returns.to_numpy()[-len(RETURNS) :]})


def score_garch(name, returns):
    """Return the maximum log-likelihood of the training days and the log score of the test days.

    The log-likelihood under an AR(1) mean is given the first day.
    """
    build_model = partial(arch_model, returns["ret"], **GARCH_OPTIONS[name])
    result, autoregression = (
        build_model(**mean).fit(last_obs=TRAINING_DAYS, disp="off")
        for mean in ({}, {"mean": "AR", "lags": 1})
    )
    sd = build_model().fix(result.params).conditional_volatility
    df = result.params.get("nu", 1e10)
    scores = stats.t.logpdf(returns["ret"], df, result.params["mu"], sd * np.sqrt(1 - 2 / df))
    return {
        "log-likelihood": result.loglikelihood,
        "with AR(1)": autoregression.loglikelihood,
        "log score": scores[TRAINING_DAYS:].sum(),
    }


def score_mixture(fit, returns):
    """Return the scores of `score_garch`, with the maximum taken over the posterior draws.

    The Monte Carlo error of the log score comes from the spread of the chains' own scores.
    """
    test_days, idata = returns[TRAINING_DAYS:], fit.draws.raw_idata
    chain_scores = [
        smx.backtest(smx.Fit(fit.model, idata.sel(chain=[chain])), test_days).log_score
        for chain in idata.posterior["chain"].values
    ]
    return {
        "log-likelihood": float(fit.log_likelihood.max()),
        "log score": smx.backtest(fit, test_days).log_score,
        "mcse": stats.sem(chain_scores),
        "ESS": fit.convergence.ess,
        "R-hat": fit.convergence.r_hat,
    }


def score_markov(name, returns, sampling_options):
    model = MARKOV_FACTORIES[name]("ret ~ 1", returns[:TRAINING_DAYS])
    return score_mixture(smx.fit(model, **sampling_options), returns)


def score_smoothly_mixing(sampling_options, figure_path):
    """Score the model whose decay and power best predict 1998 and 1999 from the earlier years."""
    training_days = RETURNS[:TRAINING_DAYS]

    def build_model(data, decay, power):
        gate = f"~ lag(ret) + weighted_abs(ret, {decay}, {power})"
        return smx.smoothly_mixing_regression("ret ~ 1", data, components=3, gate=gate)

    def compute_validation_score(setting):
        fit = smx.fit(
            build_model(training_days[:-504], *setting),
            **sampling_options | {"draws": 300, "chains": 2},
        )
        return fit.predict(training_days[-504:]).logpdf().sum()

    decay, power = max(product([0.9, 0.95, 0.98], [0.5, 1, 2]), key=compute_validation_score)
    fit = smx.fit(build_model(training_days, decay, power), **sampling_options)
    plot_quantiles(fit, figure_path)
    return score_mixture(fit, RETURNS) | {
        "given the states": compute_likelihood_given_states(fit),
        "decay": decay,
        "power": power,
    }


def compute_likelihood_given_states(fit):
    """Return Σ_i Σ_k P(state k | y_i) log p(y_i | state k), which omits the states' probability."""
    membership = fit.predict().membership(given_y=True).to_numpy()
    log_densities = [fit.predict(component=k).logpdf() for k in range(membership.shape[1])]
    return (membership * np.transpose(log_densities)).sum()


def plot_quantiles(fit, path):
    """Plot the quantiles of each day's return given the earlier days, as the lecture does."""
    figure, ax = plt.subplots(figsize=(10, 3.5), layout="constrained")
    ax.plot(RETURNS["ret"][:TRAINING_DAYS], ".", color="0.7", markersize=2)
    fit.predict().quantile([0.01, 0.25, 0.75, 0.99]).plot(ax=ax, linewidth=0.7)
    ax.set(xlabel="trading day, 1990 to 1999", ylabel="return, percent")
    ax.legend(title="quantile", ncols=4, frameon=False)
    figure.savefig(path)


def score_series(cache, title, returns):
    """Return the records of the GARCH and the Markov models for one series."""
    # Unless `draws` is given, a fit is extended until it converges.
    options = cache.sampling_options | {"draws": None}
    return {name: score_garch(name, returns) for name in GARCH_OPTIONS} | {
        name: cache.get_or_compute(f"{title} {name}", score_markov, name, returns, options)
        for name in MARKOV_FACTORIES
    }


if __name__ == "__main__":
    (cache,) = parse_command_line(__doc__)
    records = score_series(cache, "S&P 500", RETURNS)
    records["Smoothly mixing"] = cache.get_or_compute(
        "S&P 500 Smoothly mixing",
        score_smoothly_mixing,
        cache.sampling_options | {"draws": None},
        cache.directory / "return_quantiles.png",
    )
    published = pd.DataFrame({"log-likelihood": PUBLISHED})
    print_table("S&P 500", pd.DataFrame(records).T, published, digits=2)
    print("The mixtures' published values are lower bounds. The last model drops two days.")
    further_prices = {"NASDAQ": nasdaq.load()["Adj Close"], "Crude oil": wti.load()["DCOILWTICO"]}
    for title, prices in further_prices.items():
        records = score_series(cache, title, compute_recent_returns(prices))
        print_table(title, pd.DataFrame(records).T, digits=2)
