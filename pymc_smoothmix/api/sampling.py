"""`fit`: from a model to a `Fit` in one call."""

import warnings
from typing import Any, Literal

import numpy as np
import pymc as pm

from pymc_smoothmix.api.backends.base import Backend
from pymc_smoothmix.api.backends.compiled_chains import CompiledChains, find_step_class
from pymc_smoothmix.api.backends.pymc_chains import PyMCChains
from pymc_smoothmix.api.backends.variational import sample_variational
from pymc_smoothmix.api.draw_memory import check_draw_memory
from pymc_smoothmix.api.extension import extend_sampling
from pymc_smoothmix.api.fit import Fit
from pymc_smoothmix.api.jobs import count_cores, is_inside_job
from pymc_smoothmix.api.sampling_options import (
    normalize_sampling_options,
    validate_sampling_options,
)
from pymc_smoothmix.distributions.inspection import view_mixture
from pymc_smoothmix.posterior.diagnostics.convergence import ConvergenceWarning
from pymc_smoothmix.threads import thread_count
from pymc_smoothmix.validation import validate_boolean

DEFAULT_CHAINS, DEFAULT_DRAWS, MAX_DRAWS = 4, 1000, 16_000


def fit(
    model: pm.Model,
    *,
    method: Literal["gibbs", "nuts", "variational"] = "gibbs",
    draws: int | None = None,
    tune: int | None = None,
    chains: int | None = DEFAULT_CHAINS,
    cores: int | None = None,
    random_seed: Any = None,
    progressbar: bool | str = True,
    name: str | None = None,
    **kwargs: Any,
) -> Fit:
    """Sample a model's posterior, and warn if the chains have not converged.

    An interrupt stops all chains, and the draws so far are returned with a warning.

    Parameters
    ----------
    model
        A model from one of the factories, or one of your own to which a factory has added.
    method
        ``"gibbs"`` runs this library's compiled samplers. ``"nuts"`` runs PyMC's own: NUTS, by
        nutpie if it is installed, with BinaryGibbsMetropolis where there are indicators.
        ``"variational"``, for `two_part`, makes `draws` × `chains` independent draws from a
        mean-field approximation.
    draws
        The draws in each chain. By default 1,000, which ``"gibbs"`` extends to at most 16,000 until
        the fit converges. If it cannot, sampling stops early, and predictions weight the chains by
        stacking.
    tune
        The draws of warm-up in each chain. By default 100 or 300 under ``"gibbs"``.
    chains
        The number of chains.
    cores
        The number of chains that run at once. By default, one for each available CPU.
    random_seed
        A seed or generator. It fixes the draws whatever `cores` is.
    progressbar
        Whether to show a progress bar. One of PyMC's layouts, such as ``"split"``, applies if
        `pm.sample` runs the chains, and otherwise means True.
    name
        The mixture that the result describes, if the model has several. All are sampled; for
        another one, use ``smx.Fit(model, fit.idata, name)``.
    **kwargs
        Options of the step method, such as ``newton_selection={...}``, or of `pm.sample`. With any
        of the latter but `quiet`, `pm.sample` runs the chains, in processes rather than threads.
        Under ``"variational"``, ``correct=False`` omits the linear-response correction of the
        coefficients' covariance.

    Returns
    -------
    Fit

    Warns
    -----
    ConvergenceWarning
        If the draws may not represent the posterior.
    """
    options: dict[str, Any] = {"method": method, "draws": draws, "tune": tune, "chains": chains}
    options |= {"cores": cores, "random_seed": random_seed, "progressbar": progressbar} | kwargs
    validate_sampling_options(model, options)
    with thread_count.set(count_cores(cores)):
        result, error = sample_posterior(model, name=name, **options)
        is_converged = result.diagnosis.ok
    if error:
        chains, draws = result.log_likelihood.shape
        cause = "was interrupted" if isinstance(error, KeyboardInterrupt) else f"raised {error!r}"
        message = f"Sampling {cause}. The fit holds {chains} chain(s) of {draws:,} draws."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    if not is_converged:
        warnings.warn(f"The fit is {result.verdict}", ConvergenceWarning, stacklevel=2)
    return result


def sample_posterior(
    model: pm.Model,
    *,
    method: str = "gibbs",
    draws: int | None = None,
    chains: int | None = None,
    random_seed: Any = None,
    name: str | None = None,
    **options: Any,
) -> tuple[Fit, BaseException | None]:
    """Run `fit` on validated options, without warnings. Also return what ended sampling early."""
    view = view_mixture(model, name)
    view.validate_constant_data()  # now, since `Fit` would refuse the model after sampling
    draw_count, chain_count = int(draws or DEFAULT_DRAWS), int(chains or DEFAULT_CHAINS)
    check_draw_memory(view.spec, draw_count * chain_count)
    if method == "variational":
        correct = validate_boolean(options.get("correct", True), "correct")
        idata = sample_variational(view, draw_count * chain_count, random_seed, correct)
        return Fit(model, idata, name), None

    options = normalize_sampling_options(options)
    if options.get("cores") is None and is_inside_job.get():
        options["cores"] = 1
    backend: Backend
    if method == "gibbs" and (step_class := find_step_class(view, options)):
        backend = CompiledChains(view, step_class, chain_count, options)
    else:
        backend = PyMCChains(model, method == "nuts", chain_count, options)
    run = backend.sample(draw_count, random_seed)
    result = Fit(model, run.idata, name)
    if run.is_interrupted:
        return result, KeyboardInterrupt()
    # A `trace` holds one run, and with both `draws` and `tune` the caller has fixed every draw.
    is_fixed = draws is not None and options.get("tune") is not None
    if method != "gibbs" or options.get("trace") is not None or is_fixed:
        return result, None
    max_draws = MAX_DRAWS if draws is None else None
    return extend_sampling(result, backend, np.random.default_rng(random_seed), max_draws)
