"""Observation-level data other than covariates: offsets, trials, bounds, weights and groups."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise, starmap
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from pymc_smoothmix.array_types import Bools, Floats, Ints
from pymc_smoothmix.data.formulas.expressions import Expression, parse_code, parse_name
from pymc_smoothmix.data.formulas.variables import Variable
from pymc_smoothmix.data.frames import is_numeric, select_columns, validate_complete
from pymc_smoothmix.data.group_design import GroupDesign
from pymc_smoothmix.data.group_labels import encode_labels, read_labels
from pymc_smoothmix.data.lagged_design import LaggedDesign
from pymc_smoothmix.families.intervals import Bounds, choose_interval_point
from pymc_smoothmix.families.spec import REALS, Support
from pymc_smoothmix.messages import format_rows, format_values

type Source = Expression | float
"""The value of an argument such as `offset`: an expression in the data's columns, or a constant."""

type GroupKey = tuple[str, str]
"""The name of a predictor, and the label of one of its group-level terms."""

TENSOR_OFFSET = "offset"
"""The label in a `GroupKey` of a tensor offset, which acts as a term with a level for each row."""

ROW_POSITION_COLUMN = "_row"
"""The column that holds each row's position within the tensor offsets, if there are any."""

PREDICTION_ARGUMENTS = ("offset", "exposure", "trials")
"""The arguments whose columns are required to predict a row."""

SURVEY_DESIGN_ARGUMENTS = ("survey_clusters", "survey_strata")
COLUMN_ARGUMENTS = ("weights", "groups", "survey_weights", *SURVEY_DESIGN_ARGUMENTS)
"""The arguments that name a column, and take no expression."""

INTERVAL_ARGUMENTS = ("interval_lower", "interval_upper")
_INFINITE_BOUNDS = Bounds(-np.inf, np.inf, -np.inf, np.inf)


def _is_count(values: Floats) -> Bools:
    return (values >= 0) & (values == np.floor(values))


# For each numeric argument: a description of its valid values, and the test for them.
_CONSTRAINTS: dict[str, tuple[str, Callable[[Floats], Bools]]] = {
    "offset": ("finite numbers", np.isfinite),
    "exposure": ("positive numbers", lambda values: values > 0),
    "trials": ("non-negative integers", _is_count),
    "weights": ("non-negative integers (the number of times each row was observed)", _is_count),
    "survey_weights": ("non-negative numbers", lambda values: values >= 0),
}


class ObservationData(NamedTuple):
    """Observation-level vectors (row,), numeric or symbolic. None if the model lacks one."""

    offset: Any = None  # Added to the linear predictor of the family's first parameter.
    family_data: tuple[Any, ...] = ()  # Known arguments of the density, such as the trials.
    bounds: Bounds | None = None
    weight: Any = None
    group_index: Any = None  # Stored as a float.
    level_matrices: Mapping[GroupKey, Any] = {}  # (row, 1 + effect); see `GroupDesign`.
    lagged_design: Any = None  # (row, lag × (1 + column)); see `LaggedDesign`.

    @property
    def kernel_fields(self) -> list[Any]:
        """The fields that follow the linear predictors in the input of a `FamilyEvaluator`."""
        return [*self.family_data, *(self.bounds or ())]


def get_argument_name(source_name: str) -> str:
    """Return the factory's argument that gave a source, such as "censored" for "censored_lower"."""
    return source_name.removesuffix("_lower").removesuffix("_upper")


def parse_sources(
    arguments: Mapping[str, str | float], available_columns: Collection[str]
) -> dict[str, Source]:
    """Parse each string in `arguments` as an expression. Numbers are returned unchanged."""
    sources: dict[str, Source] = {}
    for argument, value in arguments.items():
        if not isinstance(value, str):
            sources[argument] = value
            continue
        is_name = value in available_columns or argument in COLUMN_ARGUMENTS
        source = (parse_name if is_name else parse_code)(value, available_columns)
        if source.lagged or not source.columns:
            raise ValueError(
                f"`{argument}` must be a number or an expression in unlagged columns, "
                f"not {value!r}."
            )
        sources[argument] = source
    return sources


def get_source_columns(
    sources: Mapping[str, Source], arguments: Iterable[str] | None = None
) -> list[str]:
    """Return the distinct columns that the sources of `arguments` use (by default, all)."""
    selected = map(sources.get, sources if arguments is None else arguments)
    expressions = (source for source in selected if isinstance(source, Expression))
    return list(dict.fromkeys(name for expression in expressions for name in expression.columns))


@dataclass(frozen=True, eq=False)
class ObservationSpec:
    """The sources of a model's observation-level data, fitted to the training rows.

    Their values and the level matrices form one observation matrix (row, column). Unless it is
    empty, it is appended to the list of design matrices.

    Attributes
    ----------
    sources
        The source of each argument: "offset", "exposure", "trials", one of
        `COLUMN_ARGUMENTS`, a field of `Bounds`, or an end of the interval.
    group_labels
        The labels of the training groups, ordered by group index.
    variables
        The fitted expressions of "offset", "exposure", "trials" and the weights.
    group_designs
        The group-level terms of all predictors.
    offset_keys
        The keys of the tensor offsets. Their level matrices follow those of `group_designs`.
    lagged_design
        The earlier rows of the mean's design under an autoregression. It comes last.
    mean_survey_weight
        Over the training rows. Survey weights are divided by it, so their unit has no effect.
    support
        The range of y.
    """

    sources: dict[str, Source] = field(default_factory=dict)
    group_labels: pd.Index | None = None
    variables: dict[str, Variable] = field(default_factory=dict, repr=False)
    group_designs: dict[GroupKey, GroupDesign] = field(default_factory=dict, repr=False)
    offset_keys: tuple[GroupKey, ...] = ()
    lagged_design: LaggedDesign | None = None
    mean_survey_weight: float = 1.0
    support: Support = REALS

    @classmethod
    def fit(cls, sources: Mapping[str, Source], frame: pd.DataFrame) -> Self:
        """Fit the expressions in `sources` to the training rows, and record their groups."""
        variables = {}
        for argument, source in sources.items():
            if argument in _CONSTRAINTS and isinstance(source, Expression):
                variables[argument] = Variable.fit(source, frame)
                if not variables[argument].is_numeric_column:
                    raise ValueError(
                        f"`{argument}` must be one column of numbers, but {source.label} is not."
                    )
        spec = cls(dict(sources), None, variables)
        if "survey_weights" in sources:
            return replace(spec, mean_survey_weight=spec.evaluate_weights(frame).mean() or 1.0)
        if "groups" not in sources:
            return spec
        return replace(spec, group_labels=spec.evaluate_groups(frame).unique())

    @property
    def source_columns(self) -> list[str]:
        """The data's columns that the sources and the grouping factors use."""
        factors = (name for d in self.group_designs.values() for name in d.formula.factors)
        positions = [ROW_POSITION_COLUMN] if self.offset_keys else []
        return list(dict.fromkeys([*get_source_columns(self.sources), *factors, *positions]))

    @cached_property
    def column_names(self) -> tuple[str, ...]:
        """The names of the observation matrix's columns."""
        level_names = (
            f"{predictor}: {label}: {column}"
            for (predictor, label), effects in self._effect_labels.items()
            for column in ("(level)", *effects)
        )
        return *self._vector_names, *level_names, *self._lagged_names

    @property
    def _lagged_names(self) -> tuple[str, ...]:
        return self.lagged_design.column_names if self.lagged_design else ()

    @cached_property
    def level_columns(self) -> dict[GroupKey, slice]:
        """The columns of each level matrix within the observation matrix."""
        widths = [1 + len(effects) for effects in self._effect_labels.values()]
        boundaries = list(accumulate(widths, initial=len(self._vector_names)))
        return dict(zip(self._effect_labels, starmap(slice, pairwise(boundaries)), strict=True))

    @property
    def _effect_labels(self) -> dict[GroupKey, tuple[str, ...]]:
        labels = {key: design.labels for key, design in self.group_designs.items()}
        return labels | dict.fromkeys(self.offset_keys, ("Intercept",))

    @property
    def _vector_names(self) -> tuple[str, ...]:
        is_present = {
            ("offset",): self.has_any("offset", "exposure"),
            ("trials",): self.has_any("trials"),
            Bounds._fields: self.is_bounded,
            ("weight",): self.is_weighted,
            ("unit",): self.has_any("groups"),  # The group index; a coordinate in saved fits.
        }
        return tuple(name for names, present in is_present.items() if present for name in names)

    @property
    def is_weighted(self) -> bool:
        return self.has_any("weights", "survey_weights")

    @property
    def is_survey(self) -> bool:
        return self.has_any("survey_weights")

    @property
    def has_intervals(self) -> bool:
        return self.has_any(*INTERVAL_ARGUMENTS)

    @property
    def is_censored(self) -> bool:
        return self.has_any("censored_lower", "censored_upper") or self.has_intervals

    @property
    def is_truncated(self) -> bool:
        return self.has_any("truncated_lower", "truncated_upper")

    @property
    def is_bounded(self) -> bool:
        return self.is_censored or self.is_truncated

    def has_any(self, *arguments: str) -> bool:
        """Return whether at least one of `arguments` has a source."""
        return not self.sources.keys().isdisjoint(arguments)

    def build_matrices(self, frame: pd.DataFrame, latent: bool = False) -> list[Floats]:
        """Return a list that holds the observation matrix, or an empty list if there is none.

        If `latent` is true, all bounds are infinite. `frame` may omit weights and groups.
        """
        if not self.column_names:
            return []
        offset = self._evaluate_numeric("offset", frame, default=0)
        exposure = self._evaluate_numeric("exposure", frame, default=1)
        columns = {
            "offset": offset + np.log(exposure),
            "trials": self._evaluate_numeric("trials", frame, default=1),
            "weight": self.evaluate_weights(frame),
            "unit": 0 if self.group_labels is None else encode_labels(self.group_labels, frame),
            **(_INFINITE_BOUNDS if latent else self._evaluate_bounds(frame))._asdict(),
        }
        vectors = [np.broadcast_to(columns[name], len(frame)) for name in self._vector_names]
        level_matrices = [design.build_matrix(frame) for design in self.group_designs.values()]
        for _ in self.offset_keys:
            positions = np.broadcast_to(frame.get(ROW_POSITION_COLUMN, np.nan), len(frame))
            level_matrices.append(np.column_stack([positions, np.ones(len(frame))]))
        lagged = [self.lagged_design.build_matrix(frame)] if self.lagged_design else []
        return [np.column_stack([*vectors, *level_matrices, *lagged])]

    def split_matrices[T](self, matrices: Sequence[T]) -> tuple[list[T], ObservationData]:
        """Split `matrices` into the design matrices and the columns of the observation matrix."""
        if not self.column_names:
            return list(matrices), ObservationData()
        matrix: Any = matrices[-1]
        columns = {name: matrix[:, index] for index, name in enumerate(self._vector_names)}
        return list(matrices[:-1]), ObservationData(
            offset=columns.get("offset"),
            family_data=(columns["trials"],) if "trials" in columns else (),
            bounds=Bounds(*map(columns.get, Bounds._fields)) if self.is_bounded else None,
            weight=columns.get("weight"),
            group_index=columns.get("unit"),
            level_matrices={key: matrix[:, span] for key, span in self.level_columns.items()},
            lagged_design=matrix[:, -len(self._lagged_names) :] if self.lagged_design else None,
        )

    def select_predictors(self, names: Collection[str]) -> Self:
        """Return a copy with the group-level terms of these predictors only."""
        designs = {key: design for key, design in self.group_designs.items() if key[0] in names}
        return replace(self, group_designs=designs)

    def extract_matrices(self, matrices: Sequence[Floats], subset: Self) -> list[Floats]:
        """Return `build_matrices` of a result of `select_predictors`, from those of this spec."""
        columns = np.isin(self.column_names, subset.column_names)
        return [matrices[-1][:, columns]] if columns.any() else []

    def remove_bounds(self, matrices: Sequence[Floats], count: int = 4) -> list[Floats]:
        """Return a copy of `matrices` whose first `count` fields of `Bounds` are infinite."""
        matrix = matrices[-1].copy()
        matrix[:, np.isin(self.column_names, Bounds._fields[:count])] = _INFINITE_BOUNDS[:count]
        return [*matrices[:-1], matrix]

    def has_groups(self, group_indices: Ints) -> bool:
        """Return whether all `group_indices` refer to training groups."""
        return self.group_labels is not None and bool(group_indices.max() < len(self.group_labels))

    def get_group_labels(self, group_indices: Ints) -> pd.Index:
        """Return the labels of these groups, or the indices themselves if any group is new."""
        assert self.group_labels is not None
        if self.has_groups(group_indices):
            return self.group_labels[group_indices]
        return pd.Index(group_indices)

    def evaluate_weights(self, frame: pd.DataFrame) -> Floats:
        """Return the frequency or survey weights (row,); 1 if `frame` lacks their column."""
        argument = "survey_weights" if self.is_survey else "weights"
        if all(name in frame for name in get_source_columns(self.sources, [argument])):
            return self._evaluate_numeric(argument, frame, default=1) / self.mean_survey_weight
        return np.ones(len(frame))

    def evaluate_groups(self, frame: pd.DataFrame) -> pd.Index:
        """Return the group label of each row."""
        return read_labels(frame, get_source_columns(self.sources, ["groups"]))

    def validate_response(self, y: Floats, matrices: Sequence[Floats], index: pd.Index) -> None:
        """Raise if an element of `y` (row,) exceeds its trials or lies outside its bounds."""
        _, data = self.split_matrices(matrices)
        violations: dict[str, Bools] = {}
        if data.family_data:
            description = f"exceeds its `trials`, {self.format_source('trials')},"
            violations[description] = y > data.family_data[0]
        if data.bounds:
            argument = "interval" if self.has_intervals else "censored"
            description = f"lies beyond its `{argument}` or `truncated` bounds"
            violations[description] = ~data.bounds.is_observable(y)
        is_censored = self.is_censored and not self.has_intervals
        for description, is_invalid in violations.items():
            if is_invalid.any():
                raise ValueError(
                    f"The response {description} in {format_rows(index, is_invalid)}, with values "
                    f"such as {y[is_invalid][0]:g}. Correct these rows"
                    + ("; a censored y equals its bound." if is_censored else ".")
                )

    def format_source(self, argument: str) -> str:
        source = self.sources[argument]
        return source.label if isinstance(source, Expression) else f"{source:g}"

    def _evaluate_numeric(self, argument: str, frame: pd.DataFrame, default: float) -> Floats:
        if argument in self.variables:
            variable = self.variables[argument]
            values = np.array(variable.evaluate(_select_inputs(variable.expression, frame)), float)
        else:
            values = np.full(len(frame), self.sources.get(argument, default), dtype=float)
        expected, is_valid = _CONSTRAINTS[argument]
        if (is_invalid := ~(is_valid(values) & np.isfinite(values))).any():
            raise ValueError(
                f"`{argument}` must be {expected}, but {self.format_source(argument)} is "
                f"{format_values(values[is_invalid])} in {format_rows(frame.index, is_invalid)}. "
                "Correct or remove these rows."
            )
        return values

    def _evaluate_bounds(self, frame: pd.DataFrame) -> Bounds:
        names = get_source_columns(self.sources, Bounds._fields)
        if absent := [name for name in names if name not in frame]:
            raise ValueError(
                f"The data lack the column {format_values(absent)}, which bounds y. To predict the "
                "latent y, before censoring and truncation, pass latent=True."
            )
        bounds = Bounds(*(self._evaluate_bound(name, frame) for name in Bounds._fields))
        for argument, (lower, upper) in {"censored": bounds[:2], "truncated": bounds[2:]}.items():
            if (is_invalid := ~(lower < upper)).any():
                raise ValueError(
                    f"`{argument}` needs a lower bound below its upper bound, but has "
                    f"({lower[is_invalid][0]:g}, {upper[is_invalid][0]:g}) in "
                    f"{format_rows(frame.index, is_invalid)}. "
                    "Use -inf or inf for a row without a bound."
                )
        if ends := self._evaluate_interval(frame):
            lower, upper = ends
            if (is_invalid := ~(lower <= upper)).any():
                raise ValueError(
                    f"`interval` needs a lower end of at most its upper end, but has "
                    f"({lower[is_invalid][0]:g}, {upper[is_invalid][0]:g}) in "
                    f"{format_rows(frame.index, is_invalid)}. Correct these rows."
                )
            return bounds.add_intervals(lower, upper)
        return bounds

    def _evaluate_interval(self, frame: pd.DataFrame) -> list[Floats]:
        """Return the two ends, or nothing for rows that are only predicted."""
        names = get_source_columns(self.sources, INTERVAL_ARGUMENTS)
        if names and all(name in frame and frame[name].notna().any() for name in names):
            return [self._evaluate_bound(name, frame) for name in INTERVAL_ARGUMENTS]
        return []

    def fill_response(self, frame: pd.DataFrame, name: str) -> pd.DataFrame:
        """If `frame` has intervals but no column `name`, add one with a point of each."""
        if name in frame or not (ends := self._evaluate_interval(frame)):
            return frame
        (lower, upper), truncation = ends, self._evaluate_bounds(frame)[2:]
        return frame.assign(**{name: choose_interval_point(self.support, lower, upper, truncation)})

    def validate_exact_intervals(self, y: Floats, frame: pd.DataFrame) -> None:
        """Raise if `y` (row,) differs from an interval whose ends are equal."""
        ends = self._evaluate_interval(frame)
        if ends and (is_invalid := (ends[0] == ends[1]) & (y != ends[0])).any():
            raise ValueError(
                "The response differs from the equal ends of its `interval` in "
                f"{format_rows(frame.index, is_invalid)}. Correct these rows."
            )

    def _evaluate_bound(self, name: str, frame: pd.DataFrame) -> Floats:
        source = self.sources.get(name, -np.inf if name.endswith("lower") else np.inf)
        if isinstance(source, Expression):
            source = source.evaluate(_select_inputs(source, frame), {})
        return np.broadcast_to(np.asarray(source, dtype=float), len(frame))


def _select_inputs(expression: Expression, frame: pd.DataFrame) -> pd.DataFrame:
    """Return the columns that `expression` uses. A bare column must be numeric."""
    columns = select_columns(frame, expression.columns)
    validate_complete(columns, "Impute them; use -inf or inf for a row without a bound.")
    if expression.is_column and not is_numeric(columns.iloc[:, 0]):
        raise ValueError(f"The column {expression.label} must hold numbers. Convert it.")
    return columns
