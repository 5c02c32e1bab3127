"""Reports on a model with atoms: its error distribution, information criteria and ELBO."""

from dataclasses import replace
from functools import singledispatch

import pandas as pd

from pymc_smoothmix.posterior.draw_types import AtomDraws
from pymc_smoothmix.posterior.draws import PosteriorDraws
from pymc_smoothmix.prediction.residuals import ResidualPosterior


@singledispatch
def get_residuals(draws: PosteriorDraws) -> ResidualPosterior:
    """Return the posterior of the error distribution. Raise ValueError if the model has none."""
    raise ValueError(
        "This method requires a `dirichlet_process_mixture`, or a `two_part` model with "
        "Dirichlet-process or normal errors."
    )


get_residuals.register(AtomDraws, lambda draws: draws.residuals)


def compute_information_criteria(draws: PosteriorDraws) -> pd.Series:
    """Return AIC and BIC, with the regression coefficients at their posterior mean."""
    residuals = get_residuals(draws)
    if draws.spec.group_terms:
        raise ValueError(
            "AIC and BIC count parameters, which is undefined for group-level terms. "
            "Use `fit.loo()`."
        )
    plug_in = replace(residuals, parameters=residuals.get_plug_in_parameters())
    assert isinstance(draws, AtomDraws)
    mixture = draws.mixture_class(plug_in, residuals.matrices)
    log_likelihood = mixture.row_weights @ mixture.logpdf(mixture.rows, draws.y)
    return residuals.compute_information_criteria(float(log_likelihood))


def get_elbo_trace(draws: PosteriorDraws) -> pd.Series:
    """Return the evidence lower bound after each cycle of coordinate ascent."""
    if (trace := draws.get_variational_result("elbo")) is None:
        raise ValueError('Only a fit by method="variational" has an ELBO.')
    return pd.Series(trace, name="elbo").rename_axis("cycle")
