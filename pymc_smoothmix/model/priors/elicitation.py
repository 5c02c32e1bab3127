"""The priors of Villani, Kohn and Nott (section 2.2), and this library's defaults.

With covariates X standardised, each intercept is normal, and the slopes of an included set S are

    β_S | S ~ N(0, (Q_SS)⁻¹),    Q = D·X′X/c,

the unit-information prior given that the other slopes are zero. D is the Fisher information of one
row at the prior means of the intercepts, and the shrinkage factor c is the number of rows. The
coefficients of a gate, of transitions and of an autoregression are independent instead.
By default `priors.scales` then adds heavy tails.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.data.model_data import ModelData
from pymc_smoothmix.families.links import IDENTITY
from pymc_smoothmix.families.numerics.information import compute_fisher_information
from pymc_smoothmix.families.numerics.quadrature import create_integrator
from pymc_smoothmix.families.spec import FamilySpec, Parameter
from pymc_smoothmix.model.config import AUTOREGRESSION, GATE, TRANSITION, ModelConfig
from pymc_smoothmix.model.priors.intercept_centers import (
    compute_typical_offset,
    estimate_intercept_centers,
)
from pymc_smoothmix.model.priors.moments import regularize_moments
from pymc_smoothmix.model.priors.presets import PriorPreset
from pymc_smoothmix.model.priors.scales import ScalePrior

# The upper limit of D under a log or logit link, except in the published priors. Without it, one
# count of a million would restrict the slopes to ±0.001. `Parameter.min_information` is the lower
# limit, without which the slopes of a nearly Poisson dispersion would range over ±1,000.
MAX_INFORMATION = 4.0

_GROUP_SCALE = 2.5  # under a log or logit link, as in brms (Bürkner, 2017)
_GATE_INFORMATION = 0.25  # of one Bernoulli(½) observation about its logit
# The intercept's mean, and every coefficient's sd. A state lasts about 8 steps at the centre.
_CHAIN_PRIORS = {AUTOREGRESSION: (0.0, 1.0), TRANSITION: (-2.0, 2.5)}


@dataclass(frozen=True, eq=False)
class CoefficientPrior:
    """The prior of one predictor's fixed effects, on the link scale and standardised covariates."""

    intercept_mean: float
    intercept_sd: float
    precision: Floats  # (column, column): Q
    inclusion: float  # the prior inclusion probability; its mean if that is learnt
    # An approximate posterior sd of any coefficient. An excluded slope keeps a value of this size,
    # which the likelihood ignores: it changes no posterior, and lets PyMC's own samplers mix.
    pseudo_prior_sd: float
    inclusion_beta: tuple[float, float] | None = None  # the beta prior of a learnt probability
    root_scale: Floats | float = 1.0  # (set, column): r, where a set's precision is rr′∘Q
    # (selectable term, candidate): the terms that a swap move may propose in exchange
    swap_candidates: Ints = field(default_factory=lambda: np.zeros((0, 1), dtype=np.int64))
    scales: ScalePrior | None = None
    # (pair, 2): indices of a selectable term and of one of its selectable lower-order terms
    heredity: Ints = field(default_factory=lambda: np.zeros((0, 2), dtype=np.int64))


def elicit_priors(
    config: ModelConfig, data: ModelData, correlations: Mapping[str, Floats]
) -> dict[str, CoefficientPrior]:
    """Return each predictor's prior, from the training rows and its columns' `correlations`."""
    row_count, trial_count = data.observation_count, count_observations(config, data).sum()

    def build_prior(
        mean: float, sd: float, precision: Floats, information: float
    ) -> CoefficientPrior:
        inclusion = compute_default_inclusion(trial_count, len(precision))
        pseudo_prior_sd = (information * (1 + row_count / (4 * config.component_count))) ** -0.5
        return CoefficientPrior(mean, sd, precision, inclusion, pseudo_prior_sd)

    priors = {}
    for name, mean, sd, information, _ in _iter_hyperparameters(config, data):
        shrinkage = config.prior_settings.get(name, {}).get("shrinkage", row_count)
        # A shrinkage factor for each set is applied later, through `root_scale`.
        factor = information if np.ndim(shrinkage) else information * row_count / shrinkage
        precision = factor * regularize_moments(correlations[name], config.preset.is_adaptive)
        if _is_per_trial(config, name):
            information *= trial_count / row_count
        priors[name] = build_prior(mean, sd, precision, information)
    for name in filter(data.designs.get, (GATE, AUTOREGRESSION, TRANSITION)):
        column_count = len(data.designs[name].columns)
        settings = config.prior_settings.get(name, {})
        mean, sd = _CHAIN_PRIORS.get(name) or (0.0, _compute_gate_sd(config.preset, column_count))
        mean, sd = settings.get("mean", mean), settings.get("sd", sd)
        information = 1.0 if name == AUTOREGRESSION else _GATE_INFORMATION
        priors[name] = build_prior(mean, sd, np.eye(column_count) / sd**2, information)
    return priors


def compute_group_scales(config: ModelConfig, data: ModelData) -> dict[str, float]:
    """Return the scale of each predictor's group-level sds. For a location, it is that of y."""
    scales = {name: scale for name, *_, scale in _iter_hyperparameters(config, data)}
    return scales | {GATE: _GROUP_SCALE}


def count_observations(config: ModelConfig, data: ModelData) -> Floats:
    """Return the observations in each row (row,): its weight, by default times its trials."""
    trials = data.get_observation_data().family_data if config.preset.is_adaptive else ()
    return data.weight * trials[0] if trials else data.weight


def compute_default_inclusion(row_count: float, column_count: int) -> float:
    """Return ½, or less so that at most `row_count`/4 columns are expected: more would overfit."""
    return 0.5 if column_count <= row_count / 2 else row_count / (4 * column_count)


def _iter_hyperparameters(
    config: ModelConfig, data: ModelData
) -> Iterator[tuple[str, float, float, float, float]]:
    """Yield each parameter's name, its intercept's prior mean and sd, its D and its group scale."""
    family, observation_data = config.family, data.get_observation_data()
    if family.members:
        yield from _combine_hyperparameters(config, data)
        return
    centers = estimate_intercept_centers(family, data.y, data.weight, observation_data)
    means, sds = zip(
        *map(partial(_elicit_intercept, config), family.parameters, centers, strict=True),
        strict=True,
    )
    offset = compute_typical_offset(family, data.weight, observation_data)
    trials = [
        max(round(np.average(values, weights=data.weight)), 2)
        for values in observation_data.family_data
    ]

    def build_typical_eta(intercepts: Sequence[float] | Floats) -> Floats:
        return np.array([intercepts[0] + offset, *intercepts[1:], *trials])

    center_eta, mean_eta = build_typical_eta(centers), build_typical_eta(means)
    _validate_normalization(family, center_eta)
    center_information = compute_fisher_information(family, center_eta)
    _validate_information(family, center_information)
    mean_information = compute_fisher_information(family, mean_eta)
    for index, parameter in enumerate(family.parameters):
        derivative = parameter.compute_canonical_derivative(center_eta[index])
        information, is_location = mean_information[index], _is_location(parameter)
        inverse_unit = np.sqrt(center_information[index]) if is_location else derivative
        default_sd = parameter.link_sd / inverse_unit
        group_scale = (1.0 if is_location else _GROUP_SCALE) / inverse_unit
        if _is_per_trial(config, parameter.name):
            information /= mean_eta[-1]
        if not (config.preset.is_published or is_location):
            limits = parameter.min_information, MAX_INFORMATION
            information = np.clip(information / derivative**2, *limits) * derivative**2
        yield parameter.name, means[index], sds[index] or default_sd, information, group_scale


def _combine_hyperparameters(
    config: ModelConfig, data: ModelData
) -> Iterator[tuple[str, float, float, float, float]]:
    """Give a parameter of several families the mean of their centres, and their widest scales."""
    configs = (replace(config, family=family) for family in config.family.distinct_families)
    records = [record for member in configs for record in _iter_hyperparameters(member, data)]
    for name in config.family.parameter_names:
        mean, sd, information, scale = np.array([x for key, *x in records if key == name]).T
        yield name, mean.mean(), sd.max(), information.min(), scale.max()


def _is_per_trial(config: ModelConfig, name: str) -> bool:
    """Return whether D refers to one trial. A user's shrinkage factor refers to rows."""
    family, has_override = config.family, "shrinkage" in config.prior_settings.get(name, {})
    is_probability = family.has_trials and name == family.parameters[0].name
    return is_probability and config.preset.is_adaptive and not has_override


def _is_location(parameter: Parameter) -> bool:
    """Return whether the parameter is unbounded, so that only the information sets its scale."""
    return (parameter.canonical or parameter.link) is IDENTITY


def _validate_normalization(family: FamilySpec, eta: Floats) -> None:
    """Raise if a custom density that needs numerical integration does not integrate to 1."""
    if family.estimate_parameters is None and not (family.mean and family.log_tails):
        mass = create_integrator(family, eta[:, None]).compute_nodes()[1].sum()
        if abs(mass - 1) > 0.01:
            raise ValueError(
                f"The density of the {family.name} family integrates to {mass:.3g} over "
                f"{family.support.description}, not to 1. Check its `support`, and that "
                "`log_density` is unimodal and includes its normalising constant."
            )


def _validate_information(family: FamilySpec, information: Floats) -> None:
    for parameter, value in zip(family.parameters, information, strict=True):
        if not (0 < value < np.inf or (value == 0 and not _is_location(parameter))):
            raise ValueError(
                f"The {family.name} family's information about {parameter.name!r} is {value:g} for "
                "these data, which sets no scale for its prior. Check the family and its links."
            )


def _compute_gate_sd(preset: PriorPreset, column_count: int) -> float:
    """Return the prior sd of a gate coefficient.

    The default gives the log odds an sd of 5, but is at least the unit-information value of 2. A
    single covariate may need a steep gate, whereas many steep slopes create many posterior modes.
    """
    if preset.is_published:
        return 10.0
    return max(2.0, 5 / np.sqrt(column_count)) if column_count else 2.0


def _elicit_intercept(
    config: ModelConfig, parameter: Parameter, center: float
) -> tuple[float, float | None]:
    """Return an intercept's prior mean and sd on the link scale; None selects the default sd."""
    settings, link = config.prior_settings.get(parameter.name, {}), parameter.link
    mean = settings.get("mean", link.inverse(center))
    sd = settings.get("sd", parameter.published_sd if config.preset.is_published else None)
    if not link.bounds[0] < mean < link.bounds[1]:
        raise ValueError(
            f"The prior mean of {parameter.name!r} must lie strictly between {link.bounds[0]} and "
            f"{link.bounds[1]}, not at {mean}. Give it on the parameter's scale, not the link's."
        )
    return (link.forward(mean), None) if sd is None else link.match_moments(mean, sd)
