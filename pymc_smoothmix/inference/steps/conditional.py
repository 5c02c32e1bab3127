"""The conditional density of one `SpikeSlab` in a user's model, given the other variables."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import compile as compile_function
from pytensor.graph.replace import graph_replace, vectorize_graph
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.distributions.coefficients import find_modified_variables
from pymc_smoothmix.distributions.spike_slab import STANDALONE_RV_CLASSES, Slopes
from pymc_smoothmix.families.graphs import depends_on
from pymc_smoothmix.inference.modes.laplace import make_positive_definite
from pymc_smoothmix.model.terms.slab import SlabEffects

type Evaluator = Callable[[Floats], tuple[float, Floats, Floats]]

_SECANT_ROUNDS = 4
_HINT = "Assign one of PyMC's own step methods to every variable: `pm.sample(step=[...])`."


def get_slab_variables(model: pm.Model, slab: TensorVariable) -> dict[str, TensorVariable]:
    """Return a `SpikeSlab`'s variables by role. Raise ValueError if one is fixed or modified."""
    term: SlabEffects = slab.owner.op.spec
    free = {rv.name: rv for rv in model.free_RVs}
    names = {role: slab.name.removesuffix("slab") + role for role in term.variable_names}
    if fixed := [name for name in names.values() if name not in free]:
        raise ValueError(f"NewtonSelection needs {fixed[0]!r} to be a free variable. {_HINT}")
    variables = {role: free[name] for role, name in names.items()}
    if modified := find_modified_variables(model, term, variables):
        raise ValueError(f"The prior or transform of {modified[0]!r} was changed. {_HINT}")
    return variables


class Conditional:
    """The log density of all other factors of the model, as a function of some coefficients.

    Those are the `joint_scalars` and then the standardised slopes. A joint scalar is an unbounded
    scalar in the same factors as the slopes, such as an intercept. If it were held fixed, a column
    with a non-zero mean could never be excluded.
    """

    def __init__(
        self, model: pm.Model, variables: dict[str, TensorVariable], compile_kwargs: Any
    ) -> None:
        values, slab_rvs = model.rvs_to_values, set(variables.values())
        factors = [rv for rv in [*model.basic_RVs, *model.potentials] if rv not in slab_rvs]
        terms = [term.sum() for term in model.logp(factors, sum=False)] if factors else []
        inputs = [values[variables[role]] for role in ("slab", "included") if role in variables]
        slope_nodes = [
            v
            for v in ancestors(terms)
            if v.owner and isinstance(v.owner.op, Slopes) and v.owner.inputs == inputs
        ]
        for factor, term in zip(factors, terms, strict=True):
            if not {values[rv] for rv in slab_rvs}.isdisjoint(ancestors([term], slope_nodes)):
                raise ValueError(
                    f"{factor.name!r} reads the indicators or {variables['slab'].name!r}, but "
                    f"NewtonSelection allows only the slopes to be used. {_HINT}"
                )
        coupled = set(ancestors([term for term in terms if depends_on(term, slope_nodes)]))
        scalars = [values[rv] for rv in model.free_RVs if _is_unbounded_scalar(model, rv)]
        scalars = [value for value in scalars if value in coupled]
        self.joint_scalars = [value.name for value in scalars]

        coefficients, directions = pt.dvector("coefficients"), pt.dmatrix("directions")
        slopes = coefficients[len(scalars) :] / variables["slab"].owner.op.spec.design.scale
        replacements = {node: pt.specify_shape(slopes, node.type.shape) for node in slope_nodes}
        replacements |= {v: coefficients[i].reshape(v.type.shape) for i, v in enumerate(scalars)}
        affected = (term for term in terms if depends_on(term, replacements))
        log_density = graph_replace(pt.add(0 * coefficients.sum(), *affected, 0.0), replacements)
        gradient, direction = pt.grad(log_density, coefficients), pt.dvector()
        product = pt.grad(-gradient @ direction, coefficients, disconnected_inputs="ignore")
        curvature = vectorize_graph(product, {direction: directions})
        others = [value for value in model.value_vars if depends_on(log_density, [value])]
        self._other_inputs = [(value.name, value.dtype) for value in others]
        self._function = compile_function(
            [coefficients, directions, *others],
            [log_density, gradient, pt.broadcast_to(curvature, directions.shape)],
            trust_input=True,
            **(compile_kwargs or {}),
        )

    def estimate_secant_curvature(
        self, point: Mapping[str, np.ndarray], center: Floats, precision: Floats, scale: float
    ) -> tuple[Floats | None, bool]:
        """Return the curvature from the gradient's change over a posterior sd, or None on failure.

        Also return whether the Hessian is far smaller, as it is for a non-smooth likelihood such as
        the Laplace. `scale` is an initial estimate of the sd.
        """
        others, identity = self._get_other_values(point), np.eye(len(center))
        hessian, steps = self._function(center, identity, *others)[2], scale * identity

        def compute_gradient(value: Floats) -> Floats:
            return self._function(value, identity[:0], *others)[1]

        for _ in range(_SECANT_ROUNDS):
            changes = [compute_gradient(center - h) - compute_gradient(center + h) for h in steps]
            secant = steps @ np.transpose(changes) / 2  # in units of the steps
            if not np.isfinite(secant).all():
                return None, False
            prior, inverse_steps = steps @ precision @ steps.T, np.linalg.inv(steps)
            secant = make_positive_definite((secant + secant.T) / 2, np.diag(prior) + 1e-6)
            steps = np.linalg.solve(np.linalg.cholesky(secant + prior + 1e-6 * identity), steps)
        is_non_smooth = np.trace(steps @ (hessian + precision) @ steps.T) < len(center) / 2
        return inverse_steps @ secant @ inverse_steps.T, bool(is_non_smooth)

    def _get_other_values(self, point: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        return [np.asarray(point[name], dtype) for name, dtype in self._other_inputs]

    def build_evaluator(
        self,
        point: Mapping[str, np.ndarray],
        precision: Floats,
        active: Ints,
        fixed_curvature: Floats | None,
    ) -> Evaluator:
        """Return a function of the `active` coefficients: (log density, gradient, curvature).

        The curvature is positive definite and includes the slab's `precision`. It comes from the
        Hessian, or from `fixed_curvature`, which is far cheaper.
        """
        others, block = self._get_other_values(point), np.ix_(active, active)
        coefficients = np.zeros(len(precision))
        directions = np.eye(len(precision))[active if fixed_curvature is None else slice(0)]
        fixed = None if fixed_curvature is None else (fixed_curvature + precision)[block]
        precision = precision[block]

        def evaluate(value: Floats) -> tuple[float, Floats, Floats]:
            coefficients[active] = value
            log_density, gradient, hessian = self._function(coefficients, directions, *others)
            curvature = _add_precision(hessian[:, active], precision) if fixed is None else fixed
            return log_density, gradient[active], curvature

        return evaluate


def _add_precision(curvature: Floats, precision: Floats) -> Floats:
    """Return the sum, after making `curvature` positive definite if the sum would not be."""
    total = curvature + precision
    if np.isfinite(total).all():
        try:
            np.linalg.cholesky(total)
        except np.linalg.LinAlgError:
            return precision + make_positive_definite(curvature, np.diag(precision))
    return total


def _is_unbounded_scalar(model: pm.Model, rv: TensorVariable) -> bool:
    is_ours = type(rv.owner.op) in STANDALONE_RV_CLASSES.values()
    is_scalar = all(length == 1 for length in model.rvs_to_values[rv].type.shape)
    is_unbounded = rv.dtype == "float64" and model.rvs_to_transforms[rv] is None
    return is_scalar and is_unbounded and not is_ours
