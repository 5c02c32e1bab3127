"""The typed records of format 2, which `docs/file_format.md` documents.

The keys are fixed by the format. To rename a class or a field, change only the right-hand sides.
"""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import numpy as np
import xarray as xr

from pymc_smoothmix.data.time_index import TimeIndexSpec
from pymc_smoothmix.families.dispersion import DispersionBound
from pymc_smoothmix.families.spec import FamilySpec
from pymc_smoothmix.io.formats.family_record import get_link_names, is_custom, restore_family
from pymc_smoothmix.io.formats.prior_flags import decode_prior_flags, encode_prior_flags
from pymc_smoothmix.model.config import ModelConfig
from pymc_smoothmix.model.priors.conjugate import ConjugatePrior
from pymc_smoothmix.model.priors.dirichlet_process import AtomPrior
from pymc_smoothmix.model.priors.distributions import (
    BernoulliPrior,
    DirichletPrior,
    GammaPrior,
    NormalPrior,
    OffsetPrior,
)
from pymc_smoothmix.model.priors.elicitation import CoefficientPrior
from pymc_smoothmix.model.priors.scales import ScalePrior

_VARIABLE_FIELDS = {"variable": "name", "coords": "coords"}
_NORMAL_FIELDS = _VARIABLE_FIELDS | {
    "mean": "mean",
    "precision": "precision",
    "precision_factor": "precision_factor",
}

# Stored type name to (class, {stored key: field name}).
RECORDS: dict[str, tuple[type, dict[str, str]]] = {
    "arguments": (
        ModelConfig,
        {
            "title": "title",
            "formula": "formula",
            "formula_version": "formula_version",
            "family": "family",
            "component_count": "component_count",
            "state_count": "state_count",
            "right_hand_sides": "right_hand_sides",
            "row_data": "observation_sources",
            "missing": "missing",
            "time_index": "time_index",
            "gate_link": "gate_link",
            "initial": "initial",
            "sharing": "sharing",
            "switching": "switching",
            "select": "select",
            "keep": "keep",
            "split": "split",
            "lasso": "slope_prior",
            "zero_mean_offsets": "has_zero_mean_offsets",
            "serial_correlation": "serial_correlation",
            "grid": "grid",
            "prior_preset": "preset",
            "adaptive_priors": "preset",
            "prior_settings": "prior_settings",
        },
    ),
    "time_index": (TimeIndexSpec, {"series": "series", "time": "time"}),
    "coefficient_prior": (
        CoefficientPrior,
        {
            "intercept_mean": "intercept_mean",
            "intercept_sd": "intercept_sd",
            "slope_precision": "precision",
            "root_precision_factor": "root_scale",
            "scales": "scales",
            "inclusion_probability": "inclusion",
            "inclusion_beta": "inclusion_beta",
            "heredity": "heredity",
            "pseudo_prior_sd": "pseudo_prior_sd",
            "swap_candidates": "swap_candidates",
        },
    ),
    "scale_prior": (
        ScalePrior,
        {
            "labels": "labels",
            "scale_of_column": "scale_of_column",
            "half_cauchy_scale": "half_cauchy_scale",
        },
    ),
    "dispersion_bound": (DispersionBound, {"limit": "limit", "knot": "knot"}),
    "atom_prior": (
        AtomPrior,
        {
            "mean": "mean",
            "variance_ratio": "variance_ratio",
            "precision_shape": "shape",
            "precision_rate": "rate",
            "max_precision": "max_precision",
            "concentration_shape": "concentration_shape",
            "concentration_rate": "concentration_rate",
        },
    ),
    "conjugate_prior": (
        ConjugatePrior,
        {
            "state_count": "state_count",
            "components_per_state": "components_per_state",
            "zero_mean_offsets": "has_zero_mean_offsets",
            "column_count": "column_count",
            "common_columns": "common_columns",
            "varying_columns": "varying_columns",
            "common": "common",
            "offsets": "offset",
            "precision_rate": "precision_rate",
            "precisions": "precisions",
            "gate_precision": "gate_precision",
            "gate": "gate",
        },
    ),
    "gamma": (
        GammaPrior,
        _VARIABLE_FIELDS
        | {"shape": "alpha", "rate": "rate", "rate_factor": "rate_factor", "upper": "upper"},
    ),
    "dirichlet": (
        DirichletPrior,
        _VARIABLE_FIELDS | {"concentration": "concentration", "persistence": "persistence"},
    ),
    "bernoulli": (BernoulliPrior, _VARIABLE_FIELDS | {"probability": "probability"}),
    "normal": (NormalPrior, _NORMAL_FIELDS),
    "offset_normal": (OffsetPrior, _NORMAL_FIELDS | {"spread": "scale", "relative_to": "state"}),
}
_OPTIONAL_KEYS: dict[str, Any] = {"switching": {}}
_TYPE_NAMES = {record_class: name for name, (record_class, _) in RECORDS.items()}


def encode_value(value: Any, arrays: dict[str, xr.Variable]) -> Any:
    """Return `value` as JSON values, and add each array in it to `arrays`."""
    if type_name := _TYPE_NAMES.get(type(value)):
        fields = {key: getattr(value, field) for key, field in RECORDS[type_name][1].items()}
        if isinstance(value, ModelConfig):
            fields |= encode_prior_flags(value)
        return {"$type": type_name} | encode_value(fields, arrays)
    match value:
        case FamilySpec():
            return {
                "$type": "family",
                "name": value.name,
                "links": get_link_names(value),
                "custom": is_custom(value),
            }
        case np.ndarray():
            name = f"array_{len(arrays)}"
            arrays[name] = xr.Variable([f"{name}_axis_{k}" for k in range(value.ndim)], value)
            return {"$type": "array", "variable": name}
        case Mapping():
            return {key: encode_value(item, arrays) for key, item in value.items()}
        case list() | tuple() | range():
            return [encode_value(item, arrays) for item in value]
        case np.generic():
            return value.item()
        case Decimal():
            return float(value)
    return value


def decode_value(value: Any, arrays: xr.Dataset, custom_family: FamilySpec | None) -> Any:
    """Invert `encode_value`. Sequences are decoded as tuples."""
    if isinstance(value, list):
        return tuple(decode_value(item, arrays, custom_family) for item in value)
    if not isinstance(value, dict):
        return value
    record = {key: decode_value(item, arrays, custom_family) for key, item in value.items()}
    match record.get("$type"):
        case None:
            return record
        case "array":
            return np.array(arrays[record["variable"]].values, order="C")
        case "family":
            return restore_family(record["name"], record["links"], record["custom"], custom_family)
    record_class, fields = RECORDS[record["$type"]]
    record = _OPTIONAL_KEYS | record
    arguments = {field: record[key] for key, field in fields.items()}
    if record_class is ModelConfig:
        flags = record["prior_preset"], record["adaptive_priors"], record["lasso"]
        arguments |= decode_prior_flags(*flags)
    return record_class(**arguments)
