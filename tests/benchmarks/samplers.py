"""Our sampler and the plain-PyMC baselines, as functions `sample(draws, tune)` of four chains."""

from functools import partial
from importlib import import_module

import nutpie
import pymc as pm
import xarray as xr

import pymc_smoothmix as smx
from pymc_smoothmix.api.backends.compiled_chains import CompiledChains, find_step_class
from pymc_smoothmix.distributions.inspection import view_mixture
from tests.benchmarks import plain_geweke, plain_pymc, plain_two_part
from tests.benchmarks.timing import BenchmarkRun, measure_median_cpu_time, sample_until_converged

# The module that implements a model in plain PyMC, by the prior on the model's slopes.
PLAIN_IMPLEMENTATIONS = {
    "spike_and_slab": plain_pymc,
    "conjugate": plain_geweke,
    "lasso": plain_two_part,
}
CHAIN_COUNT = 4
BASELINE_TUNE = 400  # nutpie's default
QUIET_OPTIONS = {
    "chains": CHAIN_COUNT,
    "cores": 1,
    "quiet": True,
    "compute_convergence_checks": False,
}


def make_default_sampler(model, seed, **step_options):
    """Return what `smx.fit` runs, without its diagnostics."""
    step_class = find_step_class(view := view_mixture(model), {})

    def sample(draws, tune=None):
        options = {"tune": tune, "cores": 1, "progressbar": False, step_class.name: step_options}
        return CompiledChains(view, step_class, CHAIN_COUNT, options).sample(draws, seed).idata

    return sample


def measure_default_sampler(model, seed, time_limit, draws=1000, **step_options):
    make_sampler = partial(make_default_sampler, model, seed, **step_options)
    return sample_until_converged(
        make_sampler, lambda idata: smx.Fit(model, idata).convergence, draws, time_limit
    )


def measure_whole_fit(model, seed):
    """Time a default `smx.fit` on one core, with its diagnostics and its fixed overhead."""
    fit, seconds = measure_median_cpu_time(
        smx.fit, model, cores=1, random_seed=seed, progressbar=False
    )
    return BenchmarkRun(seconds, 0.0, fit.convergence, fit.draws.raw_idata)


def make_nutpie_sampler(model, initial_points, seed):
    compiled = nutpie.compile_pymc_model(model, initial_points=initial_points[0], jitter_rvs=set())
    options = {"chains": CHAIN_COUNT, "cores": 1, "seed": seed, "progress_bar": False}
    return lambda draws, tune=BASELINE_TUNE: nutpie.sample(
        compiled, draws=draws, tune=max(tune, 1), **options
    )


def make_numpyro_sampler(model, initial_points, seed):
    options = {"chains": CHAIN_COUNT, "chain_method": "sequential", "quiet": True, "jitter": False}
    options |= {
        "model": model,
        "initvals": initial_points,
        "random_seed": seed,
        "progressbar": False,
    }
    sample = import_module("pymc.sampling.jax").sample_numpyro_nuts
    return lambda draws, tune=BASELINE_TUNE: sample(
        draws, tune=max(tune, 1), compute_convergence_checks=False, **options
    )


def make_nuts_gibbs_sampler(model, initial_points, seed):
    nuts = pm.NUTS(model.continuous_value_vars, model=model)
    steps = [nuts, pm.BinaryGibbsMetropolis(model.discrete_value_vars, model=model)]

    def sample(draws, tune=BASELINE_TUNE):
        return pm.sample(
            draws,
            tune=tune,
            step=steps,
            initvals=initial_points,
            model=model,
            random_seed=seed,
            **QUIET_OPTIONS,
        )

    return sample


def assess_baseline_draws(model, our_idata, baseline_idata):
    """Give the baseline's draws our dims, so that the same diagnostics apply to both."""
    idata, posterior = our_idata.copy(), baseline_idata.posterior
    idata["posterior"] = xr.Dataset(
        {
            rv.name: (our_idata.posterior[rv.name].dims, posterior[rv.name].values)
            for rv in model.free_RVs
        },
        {dim: list(labels) for dim, labels in model.coords.items()},
    )
    return smx.Fit(model, idata).convergence


def run_samplers(model, time_limit, seed, baseline_names, our_draws, plain=None):
    """Yield (name, `BenchmarkRun`) for our sampler, and then for each baseline.

    `plain` is the module that implements the baseline, by default one of `PLAIN_IMPLEMENTATIONS`.
    """
    our_run = measure_default_sampler(model, seed, time_limit, our_draws)
    yield "sampling", our_run
    if "whole" in baseline_names:
        yield "whole smx.fit", measure_whole_fit(model, seed)

    assess_draws = partial(assess_baseline_draws, model, our_run.idata)
    posterior = our_run.idata.posterior
    initial_points = [
        {rv.name: posterior[rv.name].values[chain, -1] for rv in model.free_RVs}
        for chain in range(CHAIN_COUNT)
    ]
    spec = smx.Fit(model, our_run.idata).spec
    has_indicators = bool(model.discrete_value_vars)
    baselines = {"nutpie": make_nutpie_sampler, "numpyro": make_numpyro_sampler}
    if has_indicators:
        baselines = dict.fromkeys(["NUTS + Gibbs", "untuned"], make_nuts_gibbs_sampler)
    plain = plain or PLAIN_IMPLEMENTATIONS[spec.config.slope_prior]
    initial_points = [plain.convert_initial_point(spec, point) for point in initial_points]
    for name in (name for name in baselines if name in (*baseline_names, "NUTS + Gibbs")):
        options = {"tune_pseudo_prior": False} if name == "untuned" else {}
        baseline_model = plain.build_plain_model(spec, **options)
        draws = 400 if spec.priors or name == "untuned" else 1000
        make_sampler = partial(baselines[name], baseline_model, initial_points, seed)
        yield name, sample_until_converged(make_sampler, assess_draws, draws, time_limit)
