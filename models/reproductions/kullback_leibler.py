"""Figure 5.4 of Villani, Kohn and Nott (2012): Poisson mixtures for negative binomial data.

The true model has log μ = 2 and log α = 1 − ½x₁ + ½x₂ − …, with standard normal covariates. Each
fit is scored by the log ratio of its Kullback-Leibler divergence from the true model to that of a
fitted negative binomial.
"""

from operator import itemgetter

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from result_cache import parse_command_line, print_table
from scipy import stats
from scipy.special import xlogy

import pymc_smoothmix as smx

DATASET_COUNT, ROW_COUNT, TEST_ROW_COUNT = 10, 1000, 500
PUBLISHED_MEDIANS = {1: 2.175, 3: 2.355, 5: 2.510, 10: 2.575}  # K = 5, over 50 data sets
MODELS = {
    "negative binomial": ("negative_binomial", 1, "alpha"),
    "generalized Poisson": ("generalized_poisson", 1, "phi"),
    **{f"Poisson, {k}": ("poisson", k, None) for k in range(1, 6)},
}
SHORT_RANGE = 200  # The paper does not state the range of its sum over y.
_TAIL_PROBABILITY = 1e-6  # The sum over y omits this upper tail of the true distribution.


def draw_covariates(covariate_count, row_count, rng):
    return pd.DataFrame(
        rng.normal(size=(row_count, covariate_count)),
        columns=[f"x{j + 1}" for j in range(covariate_count)],
    )


def get_true_distribution(x):
    """Return the true distribution of y for each row of `x`."""
    alpha = np.exp(1 + x.to_numpy() @ np.resize([-0.5, 0.5], x.shape[1]))
    return stats.nbinom(alpha, alpha / (alpha + np.exp(2)))


def compute_divergences(fit, x):
    """Return the mean over the rows of `x` of Σ_y p·log(p/q), for true p and predictive q.

    The sum is over the whole support, and for the second value over y ≤ `SHORT_RANGE`.
    """
    support_sizes = get_true_distribution(x).isf(_TAIL_PROBABILITY).astype(int) + 1
    rows = x.take(np.arange(len(x)).repeat(support_sizes)).reset_index(drop=True)
    y = np.concatenate([np.arange(size) for size in support_sizes])
    p = get_true_distribution(rows).pmf(y)
    terms = (xlogy(p, p) - p * fit.predict(rows).logpdf(y)) / len(x)
    return terms.sum(), terms[y <= SHORT_RANGE].sum()


def compute_model_divergences(covariate_count, seed, sampling_options):
    """Return each model's divergences on one data set, and whether its fit converged.

    All data sets share the same test rows, as in the paper.
    """
    test_data = draw_covariates(
        covariate_count, TEST_ROW_COUNT, np.random.default_rng([0, covariate_count])
    )
    rng = np.random.default_rng([1, covariate_count, seed])
    data = draw_covariates(covariate_count, ROW_COUNT, rng)
    terms, results = " + ".join(data), {}
    data["y"] = get_true_distribution(data).rvs(random_state=rng)
    for name, (family, components, dispersion) in MODELS.items():
        model = smx.smooth_mixture(
            f"y ~ {terms}",
            data,
            family=family,
            components=components,
            formulas={dispersion: terms} if dispersion else None,
            priors="published",
        )
        fit = smx.fit(model, **sampling_options)
        results[name] = [*compute_divergences(fit, test_data), fit.convergence.ok]
    return results


def plot_figure_5_4(log_ratios, path):
    figure, axes = plt.subplots(2, 2, figsize=(10, 6), sharey=True, layout="constrained")
    for ax, (covariate_count, table) in zip(axes.flat, log_ratios, strict=True):
        ax.boxplot(table, tick_labels=["GP", *(f"P({k})" for k in range(1, 6))])
        ax.plot(6, PUBLISHED_MEDIANS[covariate_count], "C0D", label="published median")
        ax.set(title=f"Covariates: {covariate_count}", ylabel="log ratio of divergences")
    axes[0, 0].legend(frameon=False)
    figure.savefig(path)


if __name__ == "__main__":
    (cache,) = parse_command_line(__doc__)
    records = {
        (covariate_count, seed): cache.get_or_compute(
            f"Divergence {covariate_count} {seed}",
            compute_model_divergences,
            covariate_count,
            seed,
            cache.sampling_options,
        )
        for seed in range(DATASET_COUNT)
        for covariate_count in PUBLISHED_MEDIANS
    }
    results = pd.DataFrame(records).T[list(MODELS)].rename_axis(["covariates", "data set"])
    published = pd.DataFrame({"Poisson, 5": PUBLISHED_MEDIANS})
    for index, support in enumerate(["all y", f"y ≤ {SHORT_RANGE}"]):
        log_divergences = np.log(results.map(itemgetter(index)))
        log_ratios = log_divergences.sub(
            log_divergences.pop("negative binomial"), axis="index"
        ).groupby("covariates")
        print_table(f"Median log ratio, {support}", log_ratios.median(), published, digits=2)
        # For a normal sample, the standard error of the median is √(π/2) times that of the mean.
        print_table("Its standard error", log_ratios.sem() * np.sqrt(np.pi / 2), digits=2)
        if index == 0:
            plot_figure_5_4(log_ratios, cache.directory / "figure_5_4.png")
    converged = results.map(itemgetter(2)).groupby("covariates").mean()
    print_table("The fraction of fits that converged", converged)
