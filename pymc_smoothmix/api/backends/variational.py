"""Independent draws from the variational approximation of a two-part model."""

from typing import Any

import numpy as np
import xarray as xr

from pymc_smoothmix.api.backends.inference_data import build_inference_data
from pymc_smoothmix.distributions.inspection import MixtureView
from pymc_smoothmix.inference.blas import limit_blas_threads
from pymc_smoothmix.inference.variational.approximation import fit_variational_approximation


def sample_variational(
    view: MixtureView, draw_count: int, random_seed: Any, correct: bool
) -> xr.DataTree:
    """Return the draws as one chain, and the optimiser's results in the group "variational"."""
    if modification := view.find_modification():
        raise ValueError(
            f"The variational algorithm would not fit this model, because {modification}."
        )
    for term in view.spec.group_terms:
        raise ValueError(
            f'method="variational" does not support the term {term.label}. Use method="gibbs".'
        )
    y, matrices = view.get_validated_data()
    with limit_blas_threads():
        approximation = fit_variational_approximation(view.spec, y, matrices, correct)
    draws = approximation.draw_posterior(draw_count, np.random.default_rng(random_seed))
    idata = build_inference_data(view, {name: value[None] for name, value in draws.items()}, {}, {})
    idata["variational"] = xr.Dataset(
        {
            "elbo": ("cycle", approximation.elbo),
            "atom_rows": ("atom", approximation.atom_row_counts.round()),
            "converged": int(approximation.has_converged),
            "corrected": int(correct),
        }
    )
    return idata
