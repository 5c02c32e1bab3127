"""The free variables of a spike-and-slab term: intercepts, inclusion indicators and the slab.

A point mass has no density, so an excluded slope keeps a value that the likelihood ignores. With
g the 0/1 mask of included columns, Q the prior precision and s the sd of the pseudo-prior,

    slab | g ~ N(0, P⁻¹),    P = gg′∘Q + diag((1 − g)/s²),    slopes = g∘slab.

The included slopes are then N(0, (Q_SS)⁻¹), and the dimension is fixed, as PyMC's samplers require.
Learnt scales τ replace Q by diag(τ)⁻¹·Q·diag(τ)⁻¹, and multiply the sd of the intercepts.

A variable's role is its key in `SlabEffects.variable_names`. Each role has its own Op class, which
the step methods use to determine their competence.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.distributions.continuous import BetaClippedRV
from pymc.distributions.distribution import _support_point
from pymc.logprob.abstract import _logprob
from pytensor.graph.basic import Constant, equal_computations
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.random.basic import BernoulliRV, NormalRV

from pymc_smoothmix.distributions.specified import SpecifiedRV
from pymc_smoothmix.families.float64 import use_float64
from pymc_smoothmix.model.priors.scales import ScalePrior
from pymc_smoothmix.model.spec import ModelSpec
from pymc_smoothmix.model.terms.slab import SlabEffects


class InterceptRV(NormalRV):
    """Normal intercepts (coefficient set,)."""


class InclusionRV(BetaClippedRV):
    """The inclusion probability, if it is learnt."""


class IndicatorRV(BernoulliRV):
    """The inclusion indicators of the selectable terms."""


class ScaleRV(SpecifiedRV):
    """The learnt scales τ (scale,) of the coefficient prior."""

    name = "scale"
    _print_name = ("Scale", "\\operatorname{Scale}")
    spec: ScalePrior


class SlabRV(SpecifiedRV):
    """The slab values (coefficient set, column). The parameters are any scales, then indicators."""

    name = "slab"
    _print_name = ("Slab", "\\operatorname{Slab}")
    spec: SlabEffects


_TRANSFORMS = {"scale": transforms.log, "inclusion": transforms.logodds}
_SLAB_PARENTS = ("scale", "included")

MIXTURE_RV_CLASSES: dict[str, Any] = {
    "scale": ScaleRV,
    "intercept": InterceptRV,
    "inclusion": InclusionRV,
    "included": IndicatorRV,
    "slab": SlabRV,
}


# A step's `competence` receives a variable but not its model, so the variables of a two-part
# model are identified by their Op classes.
class TwoPartInterceptRV(InterceptRV):
    pass


class TwoPartIndicatorRV(IndicatorRV):
    pass


class TwoPartSlabRV(SlabRV):
    pass


class TwoPartScaleRV(ScaleRV):
    pass


class TwoPartInclusionRV(InclusionRV):
    pass


TWO_PART_RV_CLASSES = {
    "scale": TwoPartScaleRV,
    "intercept": TwoPartInterceptRV,
    "inclusion": TwoPartInclusionRV,
    "included": TwoPartIndicatorRV,
    "slab": TwoPartSlabRV,
}


def _draw_scales(prior: ScalePrior, rng: Any) -> Any:
    """Draw τ as 1/|b| if τ² is inverse-gamma, or as |a/b| times its scale if τ is half-Cauchy.

    Here a and b are independent standard normal variates.
    """
    rng, noise = pm.Normal.dist(shape=(2, len(prior.labels)), rng=rng, return_next_rng=True)
    return rng, abs(pt.where(prior.half_cauchy_scale > 0, prior.mode * noise[0], 1) / noise[1])


@_logprob.register(ScaleRV)
@use_float64()
def _build_scale_logp(op: ScaleRV, values: Any, rng: Any, **kwargs: Any) -> TensorVariable:
    prior, (scale,) = op.spec, values
    inverse_gamma = pm.logp(pm.HalfNormal.dist(), 1 / scale) - 2 * pt.log(scale)
    half_cauchy = pm.logp(pm.HalfCauchy.dist(prior.mode), scale)
    return pt.where(prior.half_cauchy_scale > 0, half_cauchy, inverse_gamma)


@_support_point.register(ScaleRV)
def _build_scale_support_point(op: ScaleRV, rv: TensorVariable, *inputs: Any) -> TensorVariable:
    return pt.as_tensor(op.spec.mode)


def _get_slab_shape(term: SlabEffects) -> tuple[int, int]:
    coefficient_sets = term.coefficient_sets
    return len(coefficient_sets.labels[coefficient_sets.slope_sets]), len(term.design.columns)


def _build_precision_cholesky(term: SlabEffects, *parents: TensorVariable) -> TensorVariable:
    """Return the lower Cholesky factor of P (coefficient set, column, column)."""
    prior, (set_count, column_count) = term.prior, _get_slab_shape(term)
    root_scale = np.broadcast_to(
        prior.root_scale, (len(np.atleast_2d(prior.root_scale)), column_count)
    )
    precision = root_scale[:, :, None] * prior.precision * root_scale[:, None]
    mask = term.compute_column_mask(parents[-1] if term.selectable_terms else None)
    if mask is not None:
        mask = mask[..., None]
        pseudo_precision = (1 - mask) * np.eye(column_count) / prior.pseudo_prior_sd**2
        factor = pt.linalg.cholesky(mask * mask.mT * precision + pseudo_precision)
    else:
        mask, factor = np.ones((1, column_count, 1)), pt.constant(np.linalg.cholesky(precision))
    if prior.scales:
        indices = prior.scales.scale_of_column[..., 1:, None]
        scale = pt.concatenate([parents[0], np.ones(1)])[indices]
        factor = factor / (mask * scale + (1 - mask))
    return pt.broadcast_to(factor, (set_count, column_count, column_count))


def _draw_slab(term: SlabEffects, *parents: TensorVariable, rng: Any) -> Any:
    rng, noise = pm.Normal.dist(shape=_get_slab_shape(term), rng=rng, return_next_rng=True)
    factor = _build_precision_cholesky(term, *parents)
    return rng, pt.linalg.solve_triangular(factor.mT, noise, lower=False, b_ndim=1)


@_logprob.register(SlabRV)
@use_float64()
def _build_slab_logp(
    op: SlabRV, values: Any, rng: Any, *parents: Any, **kwargs: Any
) -> TensorVariable:
    (slab,) = values
    factor = _build_precision_cholesky(op.spec, *parents)
    whitened = (slab[..., None] * factor).sum(axis=-2)
    log_diagonal = pt.log(pt.diagonal(factor, axis1=-2, axis2=-1))
    return (log_diagonal - 0.5 * pt.sqr(whitened) - 0.5 * np.log(2 * np.pi)).sum()


@_support_point.register(SlabRV)
def _build_slab_support_point(op: SlabRV, rv: TensorVariable, *inputs: Any) -> TensorVariable:
    return pt.zeros(_get_slab_shape(op.spec))


def build_knot_inclusion(
    spec: ModelSpec, term: SlabEffects, variables: Mapping[str, TensorVariable]
) -> TensorVariable | None:
    """Return the probabilities of the indicators if they depend on the gate's `variables`."""
    for prior in spec.knot_priors:
        if prior.effects is term:
            return prior.compute_inclusion(prior.gate.compute_coefficients(variables, pt), pt)
    return None


def find_modified_variables(
    model: pm.Model,
    term: SlabEffects,
    variables: dict[str, TensorVariable],
    knot_inclusion: TensorVariable | None = None,
) -> list[str]:
    """Return the names of the free `variables` (by role) whose prior or transform was replaced."""
    return [
        variable.name
        for role, variable in variables.items()
        if variable in model.free_RVs
        and (
            type(model.rvs_to_transforms[variable]) is not type(_TRANSFORMS.get(role))
            or not _has_specified_prior(term, role, variables, knot_inclusion)
        )
    ]


def _has_specified_prior(
    term: SlabEffects,
    role: str,
    variables: dict[str, TensorVariable],
    knot_inclusion: TensorVariable | None,
) -> bool:
    node, prior = variables[role].owner, term.prior
    if not isinstance(node.op, MIXTURE_RV_CLASSES[role]):
        return False
    if role == "slab":
        parents = tuple(variables[parent] for parent in _SLAB_PARENTS if parent in variables)
        return node.op.spec is term and node.op.dist_params(node) == parents
    if role == "scale":
        return node.op.spec is prior.scales
    if role == "intercept" and prior.scales and prior.scales.scales_intercept:
        # PyTensor adds an axis to each parameter, so compare with a rebuilt variable.
        rebuilt = _build_iid(
            type(node.op), _get_intercept_parameters(term, variables), node.inputs[1]
        )
        return equal_computations(node.op.dist_params(node), node.op.dist_params(rebuilt.owner))
    if role == "included" and knot_inclusion is not None:
        rebuilt = _build_iid(type(node.op), [knot_inclusion], node.inputs[1])
        return equal_computations(node.op.dist_params(node), node.op.dist_params(rebuilt.owner))
    if role == "included" and "inclusion" in variables:
        (parameter,) = node.op.dist_params(node)
        is_broadcast = parameter.owner and isinstance(parameter.owner.op, DimShuffle)
        return is_broadcast and parameter.owner.inputs == [variables["inclusion"]]
    expected: Any = {
        "intercept": [prior.intercept_mean, prior.intercept_sd],
        "inclusion": prior.inclusion_beta,
        "included": [prior.inclusion],
    }
    return all(
        all(isinstance(v, Constant) for v in ancestors([parameter]) if v.owner is None)
        and np.all(parameter.eval(mode="FAST_COMPILE") == value)
        for parameter, value in zip(node.op.dist_params(node), expected[role], strict=True)
    )


def _get_intercept_parameters(term: SlabEffects, variables: dict[str, TensorVariable]) -> list[Any]:
    prior, sd = term.prior, np.float64(term.prior.intercept_sd)
    is_scaled = prior.scales and prior.scales.scales_intercept
    return [prior.intercept_mean, variables["scale"][0] * sd if is_scaled else sd]


def _build_iid(rv_class: Any, parameters: Any, size: Any) -> TensorVariable:
    parameters = (pt.as_tensor(value, dtype="float64") for value in parameters)
    rng = pt.random.shared_rng(seed=None)
    _, variable = rv_class()(*parameters, size=size, rng=rng, return_next_rng=True)
    return variable


def add_coefficients(
    model: pm.Model,
    term: SlabEffects,
    rv_classes: Any,
    knot_inclusion: TensorVariable | None = None,
) -> dict[str, TensorVariable]:
    """Add the free variables of `term` to `model`, and return them by name.

    `rv_classes` maps each role to its Op class.
    """
    coefficient_sets, prior, name = term.coefficient_sets, term.prior, model.name_for(term.name)
    coords = {
        f"{name}_intercept_owner": coefficient_sets.labels[coefficient_sets.intercept_sets],
        f"{name}_owner": coefficient_sets.labels[coefficient_sets.slope_sets],
        f"{name}_term": term.selectable_terms,
        f"{name}_column": term.design.columns,
        f"{name}_scale_term": prior.scales.labels if prior.scales else (),
    }
    intercept_dim, set_dim, term_dim, column_dim, scale_dim = coords
    variables: dict[str, TensorVariable] = {}

    def register_variable(role: str, rv: TensorVariable, dims: tuple[str, ...]) -> None:
        model.add_coords({dim: list(coords[dim]) for dim in dims})
        variables[role] = model.register_rv(
            rv, term.variable_names[role], dims=dims, default_transform=_TRANSFORMS.get(role)
        )

    def register_iid_variable(role: str, parameters: Any, dims: tuple[str, ...]) -> None:
        register_variable(
            role, _build_iid(rv_classes[role], parameters, [len(coords[dim]) for dim in dims]), dims
        )

    if prior.scales:
        register_variable(
            "scale", rv_classes["scale"].build(prior.scales, _draw_scales, [], 0), (scale_dim,)
        )
    if "intercept" in term.variable_names:
        register_iid_variable(
            "intercept", _get_intercept_parameters(term, variables), (intercept_dim,)
        )
    if "inclusion" in term.variable_names:
        register_iid_variable("inclusion", prior.inclusion_beta, ())
    if term.selectable_terms:
        dims = (term_dim,) if coefficient_sets.shares_indicators else (set_dim, term_dim)
        inclusion = prior.inclusion if knot_inclusion is None else knot_inclusion
        register_iid_variable("included", [variables.get("inclusion", inclusion)], dims)
    if term.design.columns:
        parents = [variables[role] for role in _SLAB_PARENTS if role in variables]
        register_variable(
            "slab", rv_classes["slab"].build(term, _draw_slab, parents, 2), (set_dim, column_dim)
        )
    return {term.variable_names[role]: variable for role, variable in variables.items()}
