"""A factory's validated arguments, which do not depend on the data."""

from dataclasses import dataclass, field
from typing import Any, Literal

from pymc_smoothmix.data.formulas.parsing import RhsSpec
from pymc_smoothmix.data.time_index import TimeIndexSpec
from pymc_smoothmix.families.spec import FamilySpec
from pymc_smoothmix.model.priors.presets import PriorPreset
from pymc_smoothmix.validation import validate_names

GATE, TRANSITION, AUTOREGRESSION = "gate", "transition", "ar"
COMMON, VARYING = "common", "varying"  # the two sets of terms in a conjugate model's mean
PARTICIPATION, AMOUNT = "participation", "amount"
MAX_COMPONENTS = 50
MAX_ATOMS = 1000
MAX_HISTORIES = 256  # of the states, under an autoregression
HIERARCHICAL = "hierarchical"
SHARING_MODES = (HIERARCHICAL, "separate", "proportional", "reference")

type SlopePrior = Literal["spike_and_slab", "lasso", "conjugate"]


@dataclass(frozen=True)
class ModelConfig:
    """All arguments of a factory except the data, as plain values with the defaults filled in.

    There is one predictor for each parameter of the family, and one for any gate, autoregression
    or logit transitions.
    """

    title: str
    formula: str
    family: FamilySpec
    component_count: int  # over all states; 0 lets the data choose the number of atoms
    right_hand_sides: dict[str, RhsSpec]  # by predictor; None selects the main formula's terms
    slope_prior: SlopePrior
    preset: PriorPreset
    prior_settings: dict[str, dict[str, Any]]  # the user's overrides of the preset
    missing: str
    time_index: TimeIndexSpec | None = None
    gate_link: str | None = None
    state_count: int = 1
    observation_sources: dict[str, str | float] = field(default_factory=dict)  # by argument name
    initial: str | None = None  # "free" or "stationary"; None chooses by the number of series
    formula_version: int = 2  # 1 for a fit from a file of format 1; see `build_model_data`

    # Options of the spike-and-slab prior.
    sharing: dict[str, str] = field(default_factory=dict)
    # By predictor, in place of `sharing`: the terms that differ between states, or True for all.
    switching: dict[str, bool | tuple[str, ...]] = field(default_factory=dict)
    select: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    split: tuple[str, ...] = ()

    # What the user's tensors add to or replace; a model with any cannot be saved or rebuilt.
    tensor_offsets: tuple[str, ...] = ()  # predictors
    # By predictor and coefficient: whether each component has one, or None if all do.
    coefficient_priors: dict[str, dict[str, tuple[bool, ...] | None]] = field(default_factory=dict)

    # Options of the conjugate prior.
    has_zero_mean_offsets: bool = False
    serial_correlation: bool = True
    grid: dict[str, Any] | None = None  # covariate ranges; None uses the training rows as points

    def __post_init__(self) -> None:
        if self.initial is not None:
            validate_names([self.initial], ("free", "stationary"), "`initial`")

    @property
    def components_per_state(self) -> int:
        return self.component_count // self.state_count
