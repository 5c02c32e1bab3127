"""The conditionally conjugate prior of Geweke's Gaussian components.

Component (i, j) is component j of state i. With x the common terms and v the varying terms,

    y | i, j ~ N(x′β + v′α_ij, 1/(h·h_i·h_ij))

Each component has its own free offsets α_ij. In the compound model α_ij = φ_i + ψ_ij instead, with
mean zero over the states and within each state. Geweke's lecture gives no hyperparameters, so the
defaults follow the scale of the data.
"""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.cluster.vq import kmeans2
from scipy.linalg import helmert

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.data.formulas.design_matrix import Design
from pymc_smoothmix.data.model_data import ModelData
from pymc_smoothmix.kernels.conjugate.regression import NO_PRECISION, NO_STATE
from pymc_smoothmix.model.config import COMMON, GATE, VARYING, ModelConfig
from pymc_smoothmix.model.priors.distributions import (
    INTERCEPT,
    GammaPrior,
    NormalPrior,
    OffsetPrior,
    Prior,
)
from pymc_smoothmix.model.priors.grid import build_grid_points
from pymc_smoothmix.model.priors.moments import compute_second_moments

_LEVELS = ("state", "component")


@dataclass(frozen=True, eq=False)
class ConjugatePrior:
    """The priors of the components and of a probit gate. A variable that is absent has None."""

    state_count: int
    components_per_state: int
    has_zero_mean_offsets: bool
    column_count: int  # of the design of mu, including its intercept
    common_columns: Ints
    varying_columns: Ints
    common: NormalPrior
    offset: OffsetPrior | None
    precision_rate: GammaPrior | None  # a learnt factor of the rate of h
    precisions: tuple[GammaPrior, GammaPrior | None, GammaPrior | None]  # h, h_i and h_ij
    gate_precision: GammaPrior | None  # a learnt factor of the gate's prior precision
    gate: NormalPrior | None

    @property
    def component_count(self) -> int:
        return self.state_count * self.components_per_state

    @property
    def precision_priors(self) -> list[Prior]:
        """The priors of the components' precisions, parents first."""
        return [prior for prior in (self.precision_rate, *self.precisions) if prior]

    @property
    def gate_sharing_matrix(self) -> Floats:
        """Orthonormal contrasts (component, contrast), so the gate's coefficients sum to zero."""
        return helmert(self.components_per_state).T


def build_conjugate_prior(
    config: ModelConfig, data: ModelData, selectable_terms: Mapping[str, Sequence[str]]
) -> ConjugatePrior:
    """Return the prior that the training rows and the user's settings imply.

    Each of a predictor's `selectable_terms` is independent of the other columns.
    """
    design, is_adaptive = data.designs["mu"], config.preset.is_adaptive
    labels = np.array([INTERCEPT, *design.columns], dtype=object)
    common, varying = (_find_columns(data.designs[name], design) for name in (COMMON, VARYING))
    residual_sd, cluster_sd = estimate_residual_scales(
        data.y, design.build_matrix(data.frame), config.component_count
    )
    settings, absolute_levels = _resolve_mean_settings(config, data.y, residual_sd, cluster_sd)
    prior_matrix = _build_prior_matrix(config, data, design)
    blocks = _index_blocks(design, selectable_terms["mu"])

    offset = None
    if offset_sets := _list_offset_sets(config):
        set_labels, set_levels, set_states = zip(*offset_sets, strict=True)
        offset = OffsetPrior(
            "mu_offset",
            {"mu_owner": set_labels, "mu_varying_column": labels[varying].tolist()},
            mean=np.zeros(len(varying)),
            precision=_compute_moments(prior_matrix[:, varying], blocks[varying], is_adaptive),
            scale=np.array([settings[f"{level}_spread"] for level in set_levels], dtype=float),
            state=np.where(np.isin(set_levels, absolute_levels), NO_PRECISION, set_states),
        )
    common_moments = _compute_moments(prior_matrix[:, common], blocks[common], is_adaptive)
    common_sd = np.where(blocks[common] > 0, settings["selectable_sd"], settings["sd"])
    precision_rate, precisions = _build_precision_priors(config, cluster_sd)
    gate_precision, gate = _build_gate_priors(config, data, selectable_terms.get(GATE, ()))
    return ConjugatePrior(
        state_count=config.state_count,
        components_per_state=config.components_per_state,
        has_zero_mean_offsets=config.has_zero_mean_offsets,
        column_count=len(labels),
        common_columns=common,
        varying_columns=varying,
        common=NormalPrior(
            "mu_common",
            {"mu_common_column": labels[common].tolist()},
            mean=settings["mean"] * np.eye(len(common))[0],
            precision=common_moments / np.outer(common_sd, common_sd),
        ),
        offset=offset,
        precision_rate=precision_rate,
        precisions=precisions,
        gate_precision=gate_precision,
        gate=gate,
    )


def _resolve_mean_settings(
    config: ModelConfig, y: Floats, residual_sd: float, cluster_sd: float
) -> tuple[dict[str, Any], list[str]]:
    """Return the settings of mu, and the levels whose offsets have a scale in the units of y."""
    overrides, is_adaptive = config.prior_settings.get("mu", {}), config.preset.is_adaptive
    # The kernels centre y on the prior mean, so a single outlier must not move it.
    mean = np.median(y) if is_adaptive else y.mean()
    settings: dict[str, Any] = {"mean": mean, "sd": 10 * y.std()}
    # A Bayes factor penalises a term by the width of its prior, which therefore must not be vague.
    settings["selectable_sd"] = overrides.get("sd", y.std())
    settings |= {f"{level}_spread": 2 * residual_sd / cluster_sd for level in _LEVELS}
    if config.has_zero_mean_offsets and config.state_count > 1:
        settings["component_spread"] = 1.0
    # In units of σ, the prior of the offsets would inflate the variance of distant components.
    absolute_levels = [
        level for level in _LEVELS if is_adaptive and f"{level}_spread" not in overrides
    ]
    settings |= {f"{level}_spread": 2 * residual_sd for level in absolute_levels}
    return settings | overrides, absolute_levels


def _build_precision_priors(
    config: ModelConfig, cluster_sd: float
) -> tuple[GammaPrior | None, tuple[GammaPrior, GammaPrior | None, GammaPrior | None]]:
    """Return the prior of any learnt factor of the rate of h, and those of h, h_i and h_ij."""
    overrides = config.prior_settings.get("sigma", {})
    settings = {"scale": cluster_sd / 3, "df": 1.0, "state_df": 4.0, "component_df": 4.0}
    settings |= overrides
    learns_rate = config.preset.is_adaptive and "scale" not in overrides
    rate_prior = GammaPrior("precision_rate", {}, 0.5, 0.5) if learns_rate else None

    def build_factor_prior(level: str, count: int, coords: dict[str, Any]) -> GammaPrior | None:
        half_df = settings[f"{level}_df"] / 2
        return GammaPrior(f"{level}_precision", coords, half_df, half_df) if count > 1 else None

    state_coords = {"state": range(config.state_count)}
    component_coords = state_coords | {"within_state": range(config.components_per_state)}
    return rate_prior, (
        GammaPrior(
            "precision",
            {},
            settings["df"] / 2,
            settings["df"] * settings["scale"] ** 2 / 2,
            rate_prior.name if rate_prior else None,
        ),
        build_factor_prior("state", config.state_count, state_coords),
        build_factor_prior("component", config.components_per_state, component_coords),
    )


def _build_gate_priors(
    config: ModelConfig, data: ModelData, selectable_terms: Sequence[str]
) -> tuple[GammaPrior | None, NormalPrior | None]:
    """Return the priors of any learnt factor of the gate's precision, and of its contrasts."""
    if GATE not in data.designs:
        return None, None
    design, is_adaptive = data.designs[GATE], config.preset.is_adaptive
    overrides = config.prior_settings.get(GATE, {})
    learns_precision = is_adaptive and design.columns and "sd" not in overrides
    precision_prior = GammaPrior("gate_precision", {}, 0.5, 0.5) if learns_precision else None
    blocks = _index_blocks(design, selectable_terms)
    moments = _compute_moments(_build_prior_matrix(config, data, design), blocks, is_adaptive)
    return precision_prior, NormalPrior(
        "gate_contrast",
        {
            "gate_owner": range(1, config.components_per_state),
            "gate_label": (INTERCEPT, *design.columns),
        },
        mean=np.zeros(1 + len(design.columns)),
        precision=moments / overrides.get("sd", 3.0) ** 2,
        precision_factor=precision_prior.name if precision_prior else None,
    )


def _index_blocks(design: Design, selectable_terms: Sequence[str]) -> Ints:
    """Return 1 + the term's index for a selectable column, and otherwise 0 (1 + column,)."""
    is_selectable = np.array([term in selectable_terms for term in design.terms], dtype=bool)
    return np.append(0, (1 + design.term_indices) * is_selectable[design.term_indices])


def _compute_moments(x: Floats, blocks: Ints, is_adaptive: bool) -> Floats:
    """Return the second moments of x (point, column), with zeros between different `blocks`."""
    return compute_second_moments(x, is_adaptive) * np.equal.outer(blocks, blocks)


def _list_offset_sets(config: ModelConfig) -> list[tuple[str, str, int]]:
    """Return each offset vector's label, its level, and the state whose h_i scales it, if any."""
    state_count, count = config.state_count, config.component_count
    if not config.has_zero_mean_offsets:
        level = "state" if state_count > 1 else "component"
        return [(str(k), level, NO_STATE) for k in range(count) if count > 1]
    state_contrasts = range(1, state_count if config.serial_correlation else 0)
    return [(f"states, contrast {i}", "state", NO_STATE) for i in state_contrasts] + [
        (f"state {i}, contrast {j}", "component", i if state_count > 1 else NO_STATE)
        for i in range(state_count)
        for j in range(1, config.components_per_state)
    ]


def _find_columns(subset: Design, design: Design) -> Ints:
    """Return the indices of the intercept and of the terms of `subset` in the basis of `design`."""
    subset_keys = subset.get_term_keys()
    terms = [index for index, key in enumerate(design.get_term_keys()) if key in subset_keys]
    return np.flatnonzero(np.append(True, np.isin(design.term_indices, terms)))


def _build_prior_matrix(config: ModelConfig, data: ModelData, design: Design) -> Floats:
    """Return the basis (point, 1 + column) at the points on which the prior is stated."""
    if config.grid is None:
        matrix = design.build_matrix(data.frame)
    else:
        points = build_grid_points(data, design, config.grid)
        try:
            matrix = design.build_matrix(points)
        except ValueError as error:
            raise ValueError(
                f"The prior's grid has a point where a term fails: {error} Give the covariates' "
                'ranges in `grid`, or pass grid="rows" to use the training rows as its points.'
            ) from error
    return np.column_stack([np.ones(len(matrix)), matrix])


def estimate_residual_scales(y: Floats, x: Floats, component_count: int) -> tuple[float, float]:
    """Return the sd of the least-squares residuals, and their sd within k-means clusters.

    There is one cluster for each component. A prior on the offsets in units of σ must be as wide
    as the ratio of the two.
    """
    residuals = (y - y.mean()) / y.std()
    if len(y) > 2 * (x.shape[1] + 1):
        residuals -= x @ np.linalg.lstsq(x, residuals)[0]
    sd = max(residuals.std(), 1e-6)
    cluster_count = max(1, min(component_count, len(y) // 5))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # a cluster may be empty
        initial_centers = np.quantile(residuals, (np.arange(cluster_count) + 0.5) / cluster_count)
        centers, clusters = kmeans2(residuals[:, None], initial_centers[:, None], minit="matrix")
    cluster_sd = max((residuals - centers[clusters, 0]).std(), 1e-4 * sd)
    return sd * y.std(), cluster_sd * y.std()
