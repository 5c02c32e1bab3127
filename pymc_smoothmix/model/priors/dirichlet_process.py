"""The prior of errors from a Dirichlet-process mixture of normals, truncated at K atoms.

    ε ~ Σ_k π_k·N(γ_k, 1/h_k),    h_k ~ Gamma(a, b),    γ_k | h_k ~ N(m, v/h_k)

The weights π are in `mixing.stick_breaking`.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.data.formulas.design_matrix import Design
from pymc_smoothmix.data.model_data import ModelData
from pymc_smoothmix.model.config import ModelConfig
from pymc_smoothmix.model.priors.distributions import INTERCEPT, GammaPrior, NormalPrior, Prior
from pymc_smoothmix.model.priors.rounding import find_minimum_sd

_MIN_RELATIVE_VARIANCE = 1e-12  # of ε, relative to that of y
_MAX_LOG_SCALE = 30.0


class AtomPrior(NamedTuple):
    """The hyperparameters of the base measure and of the concentration."""

    mean: float  # m
    variance_ratio: float  # v
    shape: float  # a
    rate: float  # b
    concentration_shape: float
    concentration_rate: float
    max_precision: float  # the truncation point of the prior of h_k; may be infinite


@dataclass(frozen=True, eq=False)
class _AtomMeanPrior(NormalPrior):
    @property
    def parents(self) -> tuple[str, ...]:
        return ("atom_precision",)

    def compute_precision_factor(self, *parents: Any, xp: ModuleType = np) -> Any:
        return parents[0]

    def __str__(self) -> str:
        return f"Normal({self.mean[0]:.3g}, sd {self.precision[0, 0] ** -0.5:.3g} times its sigma)"


@dataclass(frozen=True, eq=False)
class Atoms:
    """The truncation level K, and the prior of the atoms."""

    count: int
    prior: AtomPrior

    @cached_property
    def priors(self) -> tuple[Prior, Prior]:
        """The priors of the precisions h and of the means γ."""
        prior = self.prior
        coords: dict[str, Any] = {"atom": range(self.count)}
        return (
            GammaPrior(
                "atom_precision", coords, prior.shape, prior.rate, upper=prior.max_precision
            ),
            _AtomMeanPrior(
                "atom_mean",
                coords | {"atom_column": [INTERCEPT]},
                mean=np.array([prior.mean]),
                precision=np.array([[1 / prior.variance_ratio]]),
            ),
        )


def build_atoms(config: ModelConfig, data: ModelData, design: Design) -> Atoms:
    """Return the atoms for the errors of a regression of `data.y` on `design`."""
    # The expected number of rows in atom K falls as (c/(1 + c))^K, and the posterior of the
    # concentration c can reach 3.
    count = config.component_count or math.ceil(6 + 3 * math.log(data.observation_count))

    if (offset := data.get_observation_data().offset) is not None:
        data = replace(data, y=data.y - offset)
    x, z = (d.build_matrix(data.frame) for d in (design, data.designs["sigma"]))
    mean, sd = estimate_error_moments(data.y, x, z, data.weight)
    settings = {"mean": mean, "spread": 10.0, "shape": 2.0, "rate": 0.25 * sd**2}
    if count == 1:
        settings |= {"shape": 1.0, "rate": sd**2}
    if config.preset.is_published:
        settings = {"mean": 0.0, "spread": 10.0, "shape": 2.0, "rate": 2.0}
    settings |= config.prior_settings.get("atoms", {})

    minimum_sd, resolution = 0.0, settings.get("resolution")
    # The columns of log σ are centred, so a bound on the atoms also bounds the likelihood.
    can_collapse = count > 1 or data.designs["sigma"].columns
    if resolution is not None or (config.preset.is_adaptive and can_collapse):
        # All atoms share the slopes, so a point mass would force them to zero, as heaps do.
        minimum_sd = find_minimum_sd(config, data, design, resolution, includes_point_masses=True)
    concentration = {"shape": 2.0, "rate": 2.0} | config.prior_settings.get("concentration", {})
    prior = AtomPrior(
        mean=float(settings["mean"]),
        variance_ratio=float(settings["spread"]) ** 2,
        shape=float(settings["shape"]),
        rate=float(settings["rate"]),
        concentration_shape=float(concentration["shape"]),
        concentration_rate=float(concentration["rate"]),
        max_precision=minimum_sd**-2 if minimum_sd else np.inf,
    )
    return Atoms(count, prior)


def estimate_error_moments(y: Floats, x: Floats, z: Floats, weight: Floats) -> tuple[float, float]:
    """Return the mean and sd of ε in the normal regression y = x′ψ + exp(z′δ)·ε, by least squares.

    `x` and `z` are centred (row, column). δ maximises the profile likelihood times a standard
    normal prior. At δ = 0 the rows of the largest scale would set the prior of all atoms. With too
    few observations for the columns, ψ and δ are 0.
    """
    count, center = weight.sum(), np.average(y, weights=weight)
    total_sd = np.sqrt(np.average((y - center) ** 2, weights=weight))
    if count <= 2 * (x.shape[1] + z.shape[1] + 1):
        return float(center), float(total_sd)
    standardized, design = (y - center) / total_sd, np.column_stack([np.ones(len(y)), x])

    def fit_regression(scale_slopes: Floats) -> tuple[float, Floats]:
        """Return the intercept, and each row's contribution (row,) to the variance of ε."""
        log_scale = (z @ scale_slopes).clip(-_MAX_LOG_SCALE, _MAX_LOG_SCALE)
        root_weight = np.sqrt(weight / count) * np.exp(-log_scale)
        coefficients = np.linalg.lstsq(root_weight[:, None] * design, root_weight * standardized)[0]
        return coefficients[0], (root_weight * (standardized - design @ coefficients)) ** 2

    def compute_loss_and_gradient(scale_slopes: Floats) -> tuple[float, Floats]:
        squares = fit_regression(scale_slopes)[1]
        variance = squares.sum() + _MIN_RELATIVE_VARIANCE
        loss = (np.log(variance) + scale_slopes @ scale_slopes / count) / 2
        return loss, scale_slopes / count - squares @ z / variance

    scale_slopes = np.zeros(z.shape[1])
    if len(scale_slopes):
        scale_slopes = minimize(compute_loss_and_gradient, scale_slopes, jac=True).x
    intercept, squares = fit_regression(scale_slopes)
    sd = np.sqrt(max(squares.sum(), _MIN_RELATIVE_VARIANCE))
    return float(center + total_sd * intercept), float(total_sd * sd)
