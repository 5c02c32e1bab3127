"""A model's free variables as vectors in an unconstrained space, with their joint density."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pytensor.tensor as pt
import xarray as xr
from pymc.pytensorf import compile as compile_function
from pytensor.graph.replace import vectorize_graph

from pymc_smoothmix.array_types import Bools, Floats
from pymc_smoothmix.families.float64 import use_float64
from pymc_smoothmix.inference.modes.labellings import LabelPermuter, Values
from pymc_smoothmix.model.spec import ModelSpec
from pymc_smoothmix.model.terms.conjugate import ConjugateEffects, ConjugateGate
from pymc_smoothmix.posterior.draws import PosteriorDraws
from pymc_smoothmix.posterior.reading import SAMPLE_DIMS, replace_posterior

_PRIOR_CHUNK_SIZE = 2**22  # draws × coordinates², which bounds the Cholesky factors in memory


class ParameterSpace:
    """Points (draw, coordinate) of the model of `draws`, which must be unmodified.

    The indicators come first, then the variables that PyMC transforms, which are scales and
    probabilities, and then the coefficients.
    """

    @use_float64()
    def __init__(self, draws: PosteriorDraws) -> None:
        self._draws, self.spec = draws, draws.spec
        model, variables = draws.view.model, draws.view.variables
        self._variables = variables
        transforms = {name: model.rvs_to_transforms[rv] for name, rv in variables.items()}
        self.permuter = LabelPermuter(draws.view)
        self.indicator_names = self.permuter.indicator_names
        transformed_names = [name for name in variables if transforms[name] is not None]
        names = [*self.indicator_names, *transformed_names, *self.permuter.coefficient_names]

        batches = {
            name: pt.tensor(shape=(None,) * (1 + variables[name].ndim), dtype="float64")
            for name in names
        }

        def compile_transforms(direction: str) -> Callable[[Values], Values]:
            outputs = [
                getattr(transforms[name], direction)(batches[name], *variables[name].owner.inputs)
                for name in transformed_names
            ]
            function = _compile([batches[name] for name in transformed_names], outputs)

            def transform(values: Values) -> Values:
                arrays = function(*(values[name] for name in transformed_names))
                return values | dict(zip(transformed_names, arrays, strict=True))

            return transform

        self._unconstrain, self._constrain = map(compile_transforms, ("forward", "backward"))
        first_draw = self._unconstrain(self.read_values(np.zeros(1, dtype=np.int64)))
        self._shapes = {name: first_draw[name].shape[1:] for name in names}
        sizes = {name: math.prod(shape) for name, shape in self._shapes.items()}
        ends = np.cumsum(list(sizes.values())).tolist()
        self._spans = {
            name: slice(end - sizes[name], end) for name, end in zip(names, ends, strict=True)
        }
        self.size = ends[-1]
        self.indicator_count = sum(sizes[name] for name in self.indicator_names)
        self.hyperparameter_count = sum(sizes[name] for name in transformed_names)

        value_variables = {name: model.rvs_to_values[variables[name]] for name in names}
        replacements = {
            value: pt.specify_shape(batches[name], (None, *self._shapes[name])).astype(value.dtype)
            for name, value in value_variables.items()
        }
        log_prior = model.logp(list(variables.values()), jacobian=True)
        self._log_prior = _compile(list(batches.values()), vectorize_graph(log_prior, replacements))

    def read_values(self, indices: Any) -> Values:
        """Return the posterior draws with these `indices` into the concatenated chains."""
        return self._draws.read_values(self._variables, indices)

    def to_points(self, values: Values) -> Floats:
        unconstrained = self._unconstrain(values)
        return np.hstack(
            [
                unconstrained[name].reshape(-1, span.stop - span.start)
                for name, span in self._spans.items()
            ]
        )

    def to_values(self, points: Floats) -> Values:
        return self._constrain(self._split(points))

    def find_active(self, points: Floats) -> Bools:
        """Return a mask (draw, coordinate) that is False for the coefficients of excluded terms."""
        is_active = np.ones(points.shape, dtype=bool)
        for name, mask in _iter_coefficient_masks(self.spec, self._split(points)):
            mask = np.broadcast_to(mask, (len(points), *self._shapes[name]))
            is_active[:, self._spans[name]] = mask.reshape(len(points), -1)
        return is_active

    def compute_log_prior(self, points: Floats) -> Floats:
        """Return the model's own log prior (draw,), with the Jacobians of its transforms."""
        chunk_count = math.ceil(len(points) * self.size**2 / _PRIOR_CHUNK_SIZE)
        chunks = np.array_split(points, min(chunk_count, len(points)))
        return np.concatenate([self._log_prior(*self._split(chunk).values()) for chunk in chunks])

    def compute_log_likelihood(self, values: Values) -> Floats:
        """Return `Fit.log_likelihood` (draw,) as it would be for draws with these `values`."""
        view, idata = self._draws.view, self._draws.raw_idata
        posterior = {}
        for name, rv in self._variables.items():
            dims = view.model.named_vars_to_dims.get(rv.name, ())
            coords = {dim: idata["posterior"][dim] for dim in dims}
            posterior[rv.name] = xr.DataArray(values[name][None], coords, (*SAMPLE_DIMS, *dims))
        tree = replace_posterior(idata, xr.Dataset(posterior))
        return type(self._draws)(view, tree).log_likelihood.values.ravel()

    def _split(self, points: Floats) -> Values:
        return {
            name: points[:, span].reshape(len(points), *self._shapes[name])
            for name, span in self._spans.items()
        }


def _compile(inputs: list[Any], outputs: Any) -> Callable[..., Any]:
    """Compile to NumPy calls. They run on whole batches, so Numba would not repay its seconds."""
    return compile_function(inputs, outputs, mode="FAST_COMPILE", on_unused_input="ignore")


def _iter_coefficient_masks(
    spec: ModelSpec, values: Mapping[str, Floats]
) -> Iterator[tuple[str, Floats]]:
    """Yield each variable that indicators can exclude, with a 0/1 array that broadcasts to it.

    An omission here only makes the proposal less efficient.
    """
    for term in spec.spike_slab_terms:
        if term.selectable_terms:
            names = term.variable_names
            yield names["slab"], term.compute_column_mask(values[names["included"]])
    for group in spec.group_terms:
        if indicator := group.priors_by_role.get("included"):
            mask = values[indicator.name][:, None, None, None]
            yield group.priors_by_role["standardized"].name, mask
    for effects in spec.terms:
        if isinstance(effects, ConjugateEffects) and effects.indicator_prior:
            mask = effects.compute_column_mask(values[effects.indicator_prior.name])
            mask, prior = np.insert(mask, 0, 1, axis=1), effects.prior
            if isinstance(effects, ConjugateGate):
                assert prior.gate
                yield prior.gate.name, mask[:, None]
                continue
            yield prior.common.name, mask[:, prior.common_columns]
            if prior.offset:
                yield prior.offset.name, mask[:, None, prior.varying_columns]
