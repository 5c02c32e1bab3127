"""Select the rows that a model uses, according to its policy for missing values."""

import pandas as pd

from pymc_smoothmix.array_types import Bools
from pymc_smoothmix.data.frames import select_columns, validate_complete
from pymc_smoothmix.data.observation_data import ObservationSpec, Source, get_source_columns


def find_complete_rows(data: pd.DataFrame, used: pd.DataFrame, *, drop_missing: bool) -> Bools:
    """Return a mask (row,) of the rows without missing values in the columns `used`.

    Unless `drop_missing` is true, raise for an incomplete row that is not entirely empty in `data`.
    """
    is_complete = used.notna().all(axis="columns").to_numpy()
    if not drop_missing and not is_complete.all():
        is_empty = data.isna().all(axis="columns").to_numpy()
        validate_complete(used[~is_empty], 'Impute them, or pass missing="drop" to omit the rows.')
    if not is_complete.any():
        counts = ", ".join(
            f"{name!r} has {count:,} missing" for name, count in used.isna().sum().items()
        )
        raise ValueError(f"There are no rows left to fit, of {len(used):,} in the data: {counts}.")
    return is_complete


def find_complete_steps(used: pd.DataFrame, is_step: Bools, *, drop_missing: bool) -> Bools:
    """Return a mask (row,) of the time steps without missing values in the columns `used`.

    Unless `drop_missing` is true, raise for an incomplete time step.
    """
    if not drop_missing:
        hint = 'Impute them, or pass missing="drop": a dropped row remains a time step.'
        validate_complete(used[is_step], hint)
    is_complete = is_step & used.notna().all(axis="columns").to_numpy()
    if not is_complete.any():
        raise ValueError(f"None of the {len(used):,} rows has all its values and lagged values.")
    return is_complete


def exclude_zero_weights(
    data: pd.DataFrame, is_selected: Bools, sources: dict[str, Source]
) -> Bools:
    """Return the mask `is_selected` (row,) without the rows whose weight is 0."""
    weight_sources = {name: sources[name] for name in sources if name.endswith("weights")}
    if not weight_sources:
        return is_selected
    frame = select_columns(data[is_selected], get_source_columns(sources))
    weight = ObservationSpec.fit(weight_sources, frame).evaluate_weights(frame)
    is_retained = is_selected.copy()
    is_retained[is_selected] = weight > 0
    if not is_retained.any():
        raise ValueError(
            f"`{min(weight_sources)}` is 0 in every row, so there are no rows left to fit."
        )
    return is_retained
