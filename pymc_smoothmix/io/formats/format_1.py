"""The reader of format 1, which version 0.3.0 wrote.

The format stores the factory's arguments but not the priors. The default priors of that version are
those of `priors="fixed"`; the saved files in the tests verify this equivalence.
"""

import json

import xarray as xr

from pymc_smoothmix.data.time_index import TimeIndexSpec
from pymc_smoothmix.families.spec import FamilySpec
from pymc_smoothmix.io.formats.family_record import restore_family
from pymc_smoothmix.io.formats.prior_flags import decode_prior_flags
from pymc_smoothmix.model.config import ModelConfig


def read_config(group: xr.Dataset, custom_family: FamilySpec | None) -> ModelConfig:
    """Return the config that `group` stores."""
    record = json.loads(group.attrs["declaration"])
    family, time_index = record["family"], record["clock"]
    return ModelConfig(
        title=record["title"],
        formula=record["formula"],
        family=restore_family(family["name"], family["links"], family["own"], custom_family),
        component_count=record["components"],
        right_hand_sides={
            name: tuple(rhs) if isinstance(rhs, list) else rhs
            for name, rhs in record["sides"].items()
        },
        prior_settings=record["priors"],
        missing=record["missing"],
        time_index=time_index and TimeIndexSpec(time_index["series"], time_index["time"]),
        gate_link=record["gate_link"],
        state_count=record["states"],
        observation_sources=record["roles"],
        formula_version=1,
        initial="stationary",
        sharing=record["sharing"],
        select=tuple(record["select"]),
        keep=tuple(record["keep"]),
        split=tuple(record["split"]),
        has_zero_mean_offsets=record["restricted"],
        serial_correlation=record["serial_correlation"],
        grid=record["grid"],
        **decode_prior_flags(record["preset"], is_adaptive=False, is_lasso=record["lasso"]),
    )
