"""Fits built from given parameter values, so that reports can be tested without sampling."""

import numpy as np

from pymc_smoothmix.distributions.inspection import view_mixture
from tests.geweke_cases import make_fit_from_points


def build_point(model, transition=None, **coefficients):
    """Return the free variables for coefficients (component, 1 + column) in the data's units.

    The model must have `select=False` and separate components. Omitted predictors are 0.
    """
    point = {} if transition is None else {"transition": np.array(transition, dtype=float)}
    for predictor in view_mixture(model).spec.predictors:
        name, design = predictor.name, predictor.design
        (dim,) = model.named_vars_to_dims[f"{name}_intercept"]
        shape = (len(model.coords[dim]), len(predictor.labels))
        values = np.broadcast_to(np.asarray(coefficients.get(name, 0), dtype=float), shape)
        point[f"{name}_intercept"] = values[:, 0] + values[:, 1:] @ design.center
        point[f"{name}_slab"] = design.from_data_units(values[:, 1:])
    return point


def build_fit(model, **parameters):
    """Return a Fit with a single draw; the arguments are those of `build_point`."""
    return make_fit_from_points(model, build_point(model, **parameters))
