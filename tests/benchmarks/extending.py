"""Measure the overhead of a custom family, and the speedup of the Newton step in a custom model.

python -m tests.benchmarks.extending [--limit SECONDS]
"""

import argparse
import timeit
from functools import partial

import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import stats

import pymc_smoothmix as smx
from pymc_smoothmix.posterior.diagnostics.convergence import assess_convergence, monitor_quantities
from pymc_smoothmix.prediction.thinning import select_evenly_spaced
from tests.benchmarks.samplers import BASELINE_TUNE, CHAIN_COUNT, QUIET_OPTIONS
from tests.benchmarks.timing import (
    RUN_HEADER,
    configure_benchmark,
    format_speed_ratio,
    sample_until_converged,
)
from tests.cases import make_small_frame

CUSTOM_FAMILY_ARGUMENTS = {
    "gaussian": (pm.Normal, {"mu": "identity", "sigma": "log"}),
    "student_t": (pm.StudentT, {"mu": "identity", "sigma": "log", "nu": "log"}),
    "lognormal": (pm.LogNormal, {"mu": "identity", "sigma": "log"}),
    "gamma": (lambda mu, alpha: pm.Gamma.dist(alpha, alpha / mu), {"mu": "log", "alpha": "log"}),
    "beta": (lambda mu, kappa: pm.Beta.dist(mu=mu, nu=kappa), {"mu": "logit", "kappa": "log"}),
    "poisson": (pm.Poisson, {"mu": "log"}),
    "negative_binomial": (pm.NegativeBinomial, {"mu": "log", "alpha": "log"}),
    "bernoulli": (pm.Bernoulli, {"p": "logit"}),
    "zero_inflated_poisson": (pm.ZeroInflatedPoisson, {"mu": "log", "psi": "logit"}),
}


def measure_nanoseconds_per_row(family, frame):
    """Return the time per row of one full gradient, and of one sweep over the blocks."""
    step = smx.NewtonSelection(
        model=smx.smooth_mixture("y ~ x + w", frame, family=family, select=False)
    )
    sampler = step.chain.samplers[0]
    sampler.initialize(np.zeros(len(frame), dtype=np.int64))
    joint = sampler.joint
    calls = partial(joint.evaluate_likelihood, joint.get_coefficients()), sampler.sweep
    return [min(timeit.repeat(call, number=20, repeat=7)) / 20 / len(frame) * 1e9 for call in calls]


def compare_families():
    print(f"{'ns per row':24} {'gradient':>17} {'sweep':>17}")
    for name, arguments in CUSTOM_FAMILY_ARGUMENTS.items():
        frame = make_small_frame(name, 10_000)
        builtin_times, custom_times = (
            measure_nanoseconds_per_row(family, frame) for family in (name, smx.Family(*arguments))
        )
        columns = (
            f"{builtin:5.0f} {custom:5.0f} {custom / builtin:4.1f}x"
            for builtin, custom in zip(builtin_times, custom_times, strict=True)
        )
        print(f"{name:24}", *columns, flush=True)


def simulate_hierarchical_data(row_count=2000, term_count=20, group_count=40):
    """Return (x, group, y), where adjacent columns of x have correlation 0.8.

    Five slopes are non-zero, and range from strong to barely detectable.
    """
    rng = np.random.default_rng(0)
    x = rng.normal(size=(row_count, term_count))
    for j in range(1, term_count):
        x[:, j] = 0.8 * x[:, j - 1] + 0.6 * x[:, j]
    x, slopes = stats.zscore(x), np.zeros(term_count)
    slopes[[1, 5, 9, 13, 17]] = 0.3, -0.2, 0.1, 0.05, -0.04
    group = rng.integers(group_count, size=row_count)
    return x, group, rng.poisson(np.exp(0.5 + x @ slopes + rng.normal(0, 0.4, group_count)[group]))


def build_hierarchical_model(declare_slopes, x, group, y):
    with pm.Model() as model:
        beta, scale = declare_slopes(x), pm.HalfNormal("scale")
        effect = pm.Normal(
            "effect", pm.Normal("intercept", 0, 2), scale, shape=int(group.max()) + 1
        )
        pm.Poisson("y", pt.exp(effect[group] + x @ beta), observed=y)
    return model


def declare_plain_slopes(x, pseudo_sd):
    """Declare the `SpikeSlab` prior in plain PyMC, with `pseudo_sd` for excluded slopes."""
    included = pm.Bernoulli("beta_included", 0.5, shape=x.shape[1])
    tau = pt.outer(included, included) * np.corrcoef(x.T) + pt.diag((1 - included) / pseudo_sd**2)
    return pm.Deterministic("beta", included * pm.MvNormal("beta_slab", tau=tau))


def compare_models(time_limit):
    """Print the minimum ESS per second of 21 log-likelihoods, and that of the slopes."""
    x, group, y = data = simulate_hierarchical_data()

    def assess_draws(idata):
        effect, beta = (idata.posterior[name].values for name in ("effect", "beta"))
        log_likelihoods = np.array(
            [
                stats.poisson.logpmf(y, np.exp(chain_effect[:, group] + chain_beta @ x.T))
                for chain_effect, chain_beta in zip(effect, beta, strict=True)
            ]
        )
        draws = np.dstack(
            [log_likelihoods.sum(axis=-1), log_likelihoods[..., select_evenly_spaced(len(y), 20)]]
        )
        return assess_convergence([monitor_quantities(["a log-likelihood"] * 21, draws)])

    def make_sampler(model, make_steps, **options):
        with model:
            step = make_steps(model)
        return lambda draws, tune=BASELINE_TUNE: pm.sample(
            draws, tune=tune, step=step, model=model, random_seed=1, **QUIET_OPTIONS, **options
        )

    def print_run(name, run):
        slope_ess = az.ess(run.idata.posterior["beta"].values, chain_axis=0, draw_axis=1).min()
        ratio = format_speed_ratio(our_run, run)
        print(f"{name:32} {run}  {ratio}; slopes {slope_ess / run.seconds:.3g}", flush=True)

    def make_newton_steps(model):
        return [
            smx.NewtonSelection(),
            pm.NUTS([model[name] for name in ("scale", "intercept", "effect")]),
        ]

    def make_baseline_steps(model):
        return [
            pm.NUTS(model.continuous_value_vars),
            pm.BinaryGibbsMetropolis(model.discrete_value_vars),
        ]

    print(RUN_HEADER)
    model = build_hierarchical_model(partial(smx.SpikeSlab, "beta", sd=1, inclusion=0.5), *data)
    make_our_sampler = partial(make_sampler, model, make_newton_steps)
    our_run = sample_until_converged(make_our_sampler, assess_draws, 1000, time_limit)
    print_run("NewtonSelection + NUTS", our_run)
    last_draws = our_run.idata.posterior.isel(draw=-1)
    initial_points = [
        {rv.name: last_draws[rv.name].values[chain].squeeze() for rv in model.free_RVs}
        for chain in range(CHAIN_COUNT)
    ]
    for name, sd in {"tuned pseudo-prior": 2 / np.sqrt(len(y)), "untuned": 1.0}.items():
        baseline_model = build_hierarchical_model(
            partial(declare_plain_slopes, pseudo_sd=sd), *data
        )
        make_baseline_sampler = partial(
            make_sampler, baseline_model, make_baseline_steps, initvals=initial_points
        )
        print_run(
            f"NUTS + Gibbs, {name}",
            sample_until_converged(make_baseline_sampler, assess_draws, 500, time_limit),
        )


@configure_benchmark()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--limit", type=float, default=200, help="CPU seconds for one run")
    parser.add_argument("--only", choices=["families", "models"])
    arguments = parser.parse_args()
    if arguments.only != "models":
        compare_families()
    if arguments.only != "families":
        compare_models(arguments.limit)


if __name__ == "__main__":
    main()
