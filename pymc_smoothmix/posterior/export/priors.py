"""Draws from the prior, and the log prior that power-scaling needs (Kallioinen et al., 2024).

ArviZ raises the prior to a power α by weighting each draw with exp((α − 1)·log prior). For the
joint density, that would also change the odds between sets of terms, by an amount that depends on
the units of y. So the coefficients' priors are scaled as normalised conditional distributions: d
included coefficients with the quadratic form q contribute (d − q)/2. To first order in α − 1, that
multiplies their prior precision by α, and leaves the prior of every other variable unchanged.

Any other variable contributes its log density if it has no parent, as is usual in a hierarchical
model. The exceptions are the learnt scales of coefficients, whose priors would then be scaled
twice, and the standardised group-level effects.
"""

from collections.abc import Iterable

import numpy as np
import pymc as pm
import xarray as xr
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.distributions.inspection import MixtureView
from pymc_smoothmix.distributions.priors import compute_support_point
from pymc_smoothmix.families.float64 import use_float64
from pymc_smoothmix.inference.modes.prior_density import PriorDensity
from pymc_smoothmix.model.parameters import Parameters
from pymc_smoothmix.model.priors.distributions import LaplacePrior, NormalPrior
from pymc_smoothmix.model.priors.group_level import StandardNormalPrior
from pymc_smoothmix.model.spec import ModelSpec
from pymc_smoothmix.posterior.draw_types import AtomDraws
from pymc_smoothmix.posterior.draws import PosteriorDraws
from pymc_smoothmix.posterior.reading import SAMPLE_DIMS, read_parameters


def _find_ancestors(view: MixtureView, tensors: Iterable[TensorVariable]) -> list[TensorVariable]:
    """Return the model's random variables among `tensors` and their ancestors."""
    graph = set(ancestors(tensors))
    return [rv for rv in view.model.basic_RVs if rv in graph]


def draw_prior_parameters(
    draws: PosteriorDraws, draw_count: int, rng: np.random.Generator
) -> Parameters | None:
    """Return draws from the prior, or None if forward sampling cannot give them.

    It cannot under a Potential, an improper prior, or a variable that `pm.observe` has fixed.
    """
    view, posterior = draws.view, draws.raw_idata["posterior"].to_dataset()
    variables = _find_ancestors(view, [*view.variables.values(), *view.offset_variables])
    constrained = {*view.model.observed_RVs, *_find_ancestors(view, view.model.potentials)}
    if not constrained.isdisjoint(variables):
        return None
    try:
        with use_float64():
            arrays = pm.draw(variables, draw_count, random_seed=rng, mode="FAST_COMPILE")
    except NotImplementedError:
        return None
    prior = posterior.drop_dims(SAMPLE_DIMS).assign(
        {
            rv.name: (posterior[rv.name].transpose(*SAMPLE_DIMS, ...).dims, array[None])
            for rv, array in zip(variables, arrays, strict=True)
        }
    )
    return read_parameters(view, xr.DataTree.from_dict({"posterior": prior}))


def compute_log_prior(draws: PosteriorDraws, indices: Ints) -> dict[str, Floats]:
    """Return the terms (draw,) of the log prior at the draws `indices`, by variable name."""
    view, spec = draws.view, draws.spec
    names = {rv: name for name, rv in view.variables.items()}
    inputs = {names.get(rv, rv.name): rv for rv in _find_ancestors(view, view.variables.values())}
    centers, omitted = _list_coefficient_priors(spec)
    scaled = {
        name: rv
        for name, rv in inputs.items()
        if rv in view.model.free_RVs
        and name not in omitted
        and (name in centers or _find_ancestors(view, [rv]) == [rv])
    }
    values = draws.read_values(view.variables | inputs, indices)
    half_counts = {}
    for term in spec.spike_slab_terms:
        if name := term.variable_names.get("slab"):
            mask = term.compute_column_mask(values.get(term.variable_names.get("included", "")))
            mask = np.broadcast_to(1.0 if mask is None else mask, values[name].shape)
            values[name], half_counts[name] = values[name] * mask, mask.sum(axis=(1, 2)) / 2

    density = PriorDensity(list(scaled.values()), inputs)
    centered = {name: np.broadcast_to(x, values[name].shape) for name, x in centers.items()}
    arrays = zip(scaled, density.evaluate(values), density.evaluate(values | centered), strict=True)
    terms = {
        name: term - at_center if name in centers else term for name, term, at_center in arrays
    }
    if isinstance(draws, AtomDraws) and (atoms := getattr(spec, "atoms", None)):
        # An empty atom is a draw from the prior, so it would only add noise to the weights.
        is_empty = draws.residuals.atom_row_counts[indices] == 0
        for prior in atoms.priors if is_empty.any() else ():
            terms[prior.name] = np.where(
                is_empty, terms[prior.name][is_empty].mean(), terms[prior.name]
            )
    return {name: term.sum(axis=1) + half_counts.get(name, 0) for name, term in terms.items()}


def _list_coefficient_priors(spec: ModelSpec) -> tuple[dict[str, Floats], set[str | None]]:
    """Return the prior mean of each variable of coefficients, and the variables not to scale."""
    centers: dict[str, Floats] = {}
    omitted: set[str | None] = set()
    for term in spec.spike_slab_terms:
        means = {"intercept": np.asarray(term.prior.intercept_mean), "slab": np.zeros(())}
        centers |= {
            name: means[role] for role, name in term.variable_names.items() if role in means
        }
        omitted.add(term.variable_names.get("scale"))
    for prior in spec.priors:
        if isinstance(prior, NormalPrior | LaplacePrior):
            centers[prior.name] = compute_support_point(prior)
            omitted.add(
                prior.penalty if isinstance(prior, LaplacePrior) else prior.precision_factor
            )
        elif isinstance(prior, StandardNormalPrior):
            omitted.add(prior.name)
    return centers, omitted
