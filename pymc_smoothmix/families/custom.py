"""User-defined families, from a PyMC distribution or a log density."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import cloudpickle
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.distributions.moments.means import mean as build_symbolic_mean
from pymc.exceptions import UndefinedMomentException
from pymc.logprob.transforms import IntervalTransform
from pymc.pytensorf import collect_default_updates
from pytensor.graph.replace import graph_replace, vectorize_graph
from pytensor.graph.traversal import toposort
from pytensor.tensor import TensorVariable

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.families.codegen.expressions import can_generate_source
from pymc_smoothmix.families.codegen.simplification import simplify_graph
from pymc_smoothmix.families.float64 import use_float64
from pymc_smoothmix.families.graphs import build_uncompiled_function, depends_on, has_kink
from pymc_smoothmix.families.links import CANONICAL_LINKS, IDENTITY, get_link
from pymc_smoothmix.families.spec import (
    AMOUNTS,
    COUNTS,
    MAX_PARAMETER_COUNT,
    POSITIVES,
    PROPORTIONS,
    REALS,
    FamilySpec,
    Parameter,
    Support,
)

SUPPORTS = {
    "reals": REALS,
    "positive": POSITIVES,
    "unit_interval": PROPORTIONS,
    "counts": COUNTS,
    "amounts": AMOUNTS,
}
_RESERVED_NAMES = ("gate", "participation", "transition", "weight")  # used in summary tables


class Family(FamilySpec):
    """A custom family, to pass as `family=`. Its derivatives and compiled code are generated.

    Parameters
    ----------
    distribution
        A PyMC distribution, or a function of the parameters that returns a ``.dist()``.
    links
        The link of each parameter, by name. The first parameter takes the main formula.
    log_density
        An alternative to `distribution`: a function (y, parameters…) → log f, elementwise in
        PyTensor, that includes all normalising constants.
    log_cdf
        A function (y, parameters…) → log P(Y ≤ y). If neither it nor PyMC supplies a CDF, the
        density is integrated numerically. That is slower, requires a unimodal density, and does not
        support censoring or truncation.
    support
        ``"reals"``, ``"positive"``, ``"unit_interval"``, ``"counts"``, or ``"amounts"`` for
        positive numbers with a point mass at 0. It is required with `log_density`, and is inferred
        from `distribution` by default.
    name
        The name shown in reports. The default is the name of `distribution`, or ``"custom"``.

    Raises
    ------
    ValueError
        If not exactly one of `distribution` and `log_density` is given, if `support` or `links` is
        invalid, or if the density is not scalar or does not depend on every parameter.

    Examples
    --------
    >>> gumbel = smx.Family(pm.Gumbel, {"mu": "identity", "beta": "log"})
    """

    @use_float64()
    def __init__(
        self,
        distribution: Any = None,
        links: Mapping[str, str] | None = None,
        *,
        log_density: Callable[..., TensorVariable] | None = None,
        log_cdf: Callable[..., TensorVariable] | None = None,
        support: str | None = None,
        name: str | None = None,
    ) -> None:
        if (distribution is None) == (log_density is None):
            raise ValueError("Pass either `distribution` or `log_density`, but not both.")
        if support not in SUPPORTS and (support is not None or distribution is None):
            raise ValueError(f"`support` must be one of {list(SUPPORTS)}; got {support!r}.")
        parameters = _parse_links(links or {})
        y, eta = pt.dscalar("y"), [pt.dscalar(parameter.name) for parameter in parameters]

        def build_theta(*eta: TensorVariable) -> dict[str, TensorVariable]:
            pairs = zip(parameters, eta, strict=True)
            return {p.name: p.link.build_inverse(field) for p, field in pairs}

        attributes: dict[str, Any] = {"support": SUPPORTS.get(str(support))}
        theta, tail_graphs = build_theta(*eta), []
        if log_density is not None:
            density_graph = log_density(y, **theta)
        else:
            build_rv = getattr(distribution, "dist", distribution)
            rv = build_rv(**theta)
            density_graph = pm.logp(rv, y)
            attributes = {
                "support": attributes["support"] or _infer_support(rv, eta),
                "random": _build_random_function(lambda *eta: build_rv(**build_theta(*eta))),
                "mean": _build_mean_function(build_rv, list(theta)),
            }
            with suppress(NotImplementedError):
                tail_graphs = [pm.logcdf(rv, y), pm.logccdf(rv, y)]
            # Some of PyMC's CDFs are sums whose length depends on y. `DiscreteIntegrator` is
            # better suited to those.
            if not can_generate_source(list(map(simplify_graph, tail_graphs))):
                tail_graphs = []
        if log_cdf is not None:
            tail_graphs = [lower_tail := log_cdf(y, **theta), pt.log1mexp(lower_tail)]
        if unused := [field.name for field in eta if not depends_on(density_graph, [field])]:
            raise ValueError(f"The density does not depend on {unused}. Remove them from `links`.")

        tails = [_build_elementwise_function([y, *eta], graph) for graph in tail_graphs]
        options = {"log_density": log_density, "log_cdf": log_cdf, "support": support, "name": name}
        super().__init__(
            name=name or getattr(distribution, "__name__", "custom").strip("<>"),
            parameters=parameters,
            log_density=_build_elementwise_function([y, *eta], density_graph),
            is_nonsmooth=has_kink(simplify_graph(density_graph), y, eta),
            log_tails=(lambda *inputs: (tails[0](*inputs), tails[1](*inputs))) if tails else None,
            pickle_arguments=(_rebuild_family, (distribution, dict(links or {}), options)),
            **attributes,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        # The user's functions are often lambdas, which only cloudpickle can serialize.
        return _unpickle_family, (cloudpickle.dumps(super().__reduce__()),)


def _rebuild_family(distribution: Any, links: dict[str, str], options: dict[str, Any]) -> Family:
    return Family(distribution, links, **options)


def _unpickle_family(payload: bytes) -> Family:
    constructor, arguments = cloudpickle.loads(payload)
    return constructor(*arguments)


def _parse_links(links: Mapping[str, str]) -> tuple[Parameter, ...]:
    if not 1 <= len(links) <= MAX_PARAMETER_COUNT or not set(_RESERVED_NAMES).isdisjoint(links):
        raise ValueError(
            f"`links` must name 1 to {MAX_PARAMETER_COUNT} parameters and avoid the reserved names "
            f'{list(_RESERVED_NAMES)}, as in {{"mu": "identity", "sigma": "log"}}; got '
            f"{list(links)}."
        )
    parameters: list[Parameter] = []
    for name, link in zip(links, map(get_link, links.values()), strict=True):
        link_sd = 2.0 if link is IDENTITY or not parameters else 1.5
        parameters.append(Parameter(name, link, link_sd, canonical=CANONICAL_LINKS[link.bounds]))
    return tuple(parameters)


def _build_elementwise_function(
    scalar_inputs: Sequence[TensorVariable], graph: TensorVariable
) -> Callable[..., TensorVariable]:
    """Return a function that applies the scalar `graph` to each element of its arguments."""
    if graph.ndim:
        raise ValueError(
            f"A family's log density and log CDF must be scalar for a scalar y; got ndim="
            f"{graph.ndim}."
        )
    graph = simplify_graph(graph.astype("float64"))

    def apply_graph(*values: Any) -> TensorVariable:
        replacements = {
            scalar: pt.as_tensor(value).astype("float64")
            for scalar, value in zip(scalar_inputs, values, strict=True)
        }
        if any(value.ndim for value in replacements.values()):
            return vectorize_graph(graph, replacements)
        return graph_replace(graph, replacements, strict=False)

    return apply_graph


def _infer_support(rv: TensorVariable, eta: list[TensorVariable]) -> Support:
    """Infer the support from the dtype and the default transform of `rv`.

    A bound that depends on the linear predictors `eta` is treated as infinite.
    """
    if rv.dtype.startswith("int"):
        return COUNTS
    if "Hurdle" in type(rv.owner.op).__name__:
        return AMOUNTS
    transform = transforms._default_transform(rv.owner.op, rv)
    if not isinstance(transform, IntervalTransform):
        supports = {type(transforms.log): POSITIVES, type(transforms.logodds): PROPORTIONS}
        return supports.get(type(transform), REALS)
    bounds = transform.args_fn(*rv.owner.inputs)
    lower, upper = (
        default
        if bound is None or depends_on(bound, eta)
        else float(bound.eval(mode="FAST_COMPILE"))
        for bound, default in zip(bounds, (-np.inf, np.inf), strict=True)
    )
    return Support(f"numbers strictly between {lower:g} and {upper:g}", lower, upper)


def _build_random_function(build_rv: Callable[..., TensorVariable]) -> Any:
    """Return `FamilySpec.random` for the distribution `build_rv`(η_1, …)."""

    def draw_response(*eta: TensorVariable, rng: Any) -> Any:
        dummy_eta, dummy_rng = [field.type() for field in eta], rng.type()
        y, next_rng = build_rv(*dummy_eta), dummy_rng
        # The distribution creates its own generators. Replace them in topological order, so that
        # the single `rng` is threaded through all its draws.
        updates = collect_default_updates(y)
        node_inputs = (variable for node in toposort([y]) for variable in node.inputs)
        for inner_rng in dict.fromkeys([v for v in node_inputs if v in updates]):
            y, *new_updates = graph_replace(
                [y, *updates.values()], {inner_rng: next_rng}, strict=False
            )
            updates = dict(zip(updates, new_updates, strict=True))
            next_rng = updates.pop(inner_rng)
        replacements = {dummy_rng: rng, **dict(zip(dummy_eta, eta, strict=True))}
        return graph_replace([next_rng, y], replacements)

    return draw_response


def _build_mean_function(
    build_rv: Callable[..., TensorVariable], parameter_names: list[str]
) -> Callable[..., Floats] | None:
    """Return `FamilySpec.mean`, or None if PyMC has no closed form for the mean."""
    theta = {name: pt.dvector() for name in parameter_names}
    try:
        mean = build_symbolic_mean(build_rv(**theta))
        function = build_uncompiled_function(list(theta.values()), mean)
    except NotImplementedError, UndefinedMomentException:
        return None

    def compute_mean(*values: Floats) -> Floats:
        values = np.broadcast_arrays(*values)
        return function(*map(np.ravel, values)).reshape(values[0].shape)

    return compute_mean
