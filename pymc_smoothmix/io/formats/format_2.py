"""Format 2, which stores the resolved priors, so that changed defaults do not affect old files."""

import json
from dataclasses import replace
from functools import singledispatch
from typing import Any

import xarray as xr

from pymc_smoothmix.families.spec import FamilySpec
from pymc_smoothmix.io.formats.schema import decode_value, encode_value
from pymc_smoothmix.model.atom_regression import AtomRegressionSpec, attach_atoms
from pymc_smoothmix.model.config import ModelConfig
from pymc_smoothmix.model.predictors import Predictor
from pymc_smoothmix.model.priors.dirichlet_process import Atoms
from pymc_smoothmix.model.spec import ModelSpec
from pymc_smoothmix.model.terms.base import Term
from pymc_smoothmix.model.terms.conjugate import ConjugateEffects
from pymc_smoothmix.model.terms.lasso import LassoEffects
from pymc_smoothmix.model.terms.slab import SlabEffects
from pymc_smoothmix.model.two_part import TwoPartSpec, join_parts

type Record = dict[str, Any]

_GROUP_TERM_KEYS = ("name", "sharing_matrix", "covariance_index", "scale", "inclusion")


def write_model(spec: ModelSpec) -> xr.Dataset:
    """Return a dataset whose attribute "model" is the JSON record, with arrays as variables."""
    arrays: dict[str, xr.Variable] = {}
    record = {"arguments": spec.original_config, "parts": list(map(_write_part, spec.parts))}
    encoded = encode_value(record, arrays)
    return xr.Dataset(arrays, attrs={"model": json.dumps(encoded)})


def read_model(
    group: xr.Dataset, custom_family: FamilySpec | None
) -> tuple[ModelConfig, list[Record]]:
    """Return the config, and the records of the parts for `restore_priors`."""
    record = decode_value(json.loads(group.attrs["model"]), group, custom_family)
    return record["arguments"], record["parts"]


@singledispatch
def restore_priors(template: ModelSpec, config: ModelConfig, parts: list[Record]) -> ModelSpec:
    """Return `template`, which has the model's data and structure, with the stored priors."""
    spec = _restore_part(template, *parts)
    # `config` has no component count if the data chose the number of atoms.
    return replace(spec, config=replace(config, component_count=spec.component_count))


@restore_priors.register
def _restore_two_part_priors(
    template: TwoPartSpec, config: ModelConfig, parts: list[Record]
) -> ModelSpec:
    participation, amount = map(_restore_part, template.parts, parts, strict=True)
    return join_parts(config, template.data, participation, amount)


# Parts


@singledispatch
def _write_part(part: ModelSpec) -> Record:
    return {
        "predictors": {
            predictor.name: _write_predictor(predictor) for predictor in part.predictors
        },
        "conjugate_prior": part.conjugate_prior,
        "probabilities": part.mixing.probability_priors,
        "dispersion_bound": part.components.dispersion_bound,
    }


@_write_part.register
def _write_atom_regression(part: AtomRegressionSpec) -> Record:
    record = _write_part.dispatch(ModelSpec)(part)
    return record | {"atom_count": part.atoms.count, "atom_prior": part.atoms.prior}


@singledispatch
def _restore_part(template: ModelSpec, record: Record) -> ModelSpec:
    predictors = [_restore_predictor(predictor, record) for predictor in template.predictors]
    return template.replace_priors(predictors, record["probabilities"], record["dispersion_bound"])


@_restore_part.register
def _restore_atom_regression(template: AtomRegressionSpec, record: Record) -> ModelSpec:
    predictors = [_restore_predictor(predictor, record) for predictor in template.predictors]
    atoms = Atoms(record["atom_count"], record["atom_prior"])
    return attach_atoms(template.original_config, template.data, predictors, atoms)


# Predictors and their fixed effects


def _write_predictor(predictor: Predictor) -> Record:
    design = predictor.design
    return {
        "columns": design.columns,
        "center": design.center,
        "scale": design.scale,
        "basis": design.basis,
        "group_terms": [
            {key: getattr(term, key) for key in _GROUP_TERM_KEYS} for term in predictor.group_terms
        ],
        **_write_effects(predictor.fixed_effects),
    }


def _restore_predictor(template: Predictor, part_record: Record) -> Predictor:
    record = part_record["predictors"][template.name]
    if template.design.columns != record["columns"]:
        raise ValueError(
            f"The saved training rows give the columns {template.design.columns} for "
            f"{template.name!r}, but the fit has {record['columns']}. Load the file with the "
            "package version that saved it, or refit the model."
        )
    design = replace(
        template.design, center=record["center"], scale=record["scale"], basis=record["basis"]
    )
    effects = _restore_effects(replace(template.fixed_effects, design=design), record, part_record)
    pairs = zip(template.group_terms, record.get("group_terms", ()), strict=True)
    group_terms = tuple(replace(term, **fields) for term, fields in pairs)
    return replace(template, terms=(effects, *template.terms[1:]), group_terms=group_terms)


@singledispatch
def _write_effects(effects: Term) -> Record:
    """Return the prior's entries in the predictor's record; by default the part stores it."""
    return {}


@singledispatch
def _restore_effects(template: Term, record: Record, part_record: Record) -> Term:
    """Return `template` with the prior from the record of its predictor or of its part."""
    return template


@_write_effects.register
def _write_conjugate_effects(effects: ConjugateEffects) -> Record:
    """The record's type makes a version without selection refuse the file, and not misread it."""
    if not effects.indicator_prior:
        return {}
    return {"indicators": effects.indicator_prior, "heredity": effects.heredity}


@_restore_effects.register
def _restore_conjugate_effects(
    template: ConjugateEffects, record: Record, part_record: Record
) -> Term:
    terms = record["indicators"].coords[f"{template.name}_term"] if "indicators" in record else ()
    return replace(
        template,
        prior=part_record["conjugate_prior"],
        heredity_pairs=record.get("heredity", template.heredity_pairs[:0]),
        selectable_terms=terms,
    )


@_write_effects.register
def _write_slab_effects(effects: SlabEffects) -> Record:
    return {"prior": effects.prior, "selectable_terms": effects.selectable_terms}


@_restore_effects.register
def _restore_slab_effects(template: SlabEffects, record: Record, part_record: Record) -> Term:
    return replace(template, prior=record["prior"], selectable_terms=record["selectable_terms"])


@_write_effects.register
def _write_lasso_effects(effects: LassoEffects) -> Record:
    return _write_slab_effects(effects) | {
        "penalty_shape": effects.penalty_shape,
        "penalty_rate": effects.penalty_rate,
        "cauchy_intercept": effects.has_cauchy_intercept,
    }


@_restore_effects.register
def _restore_lasso_effects(template: LassoEffects, record: Record, part_record: Record) -> Term:
    effects = replace(
        template,
        penalty_shape=record["penalty_shape"],
        penalty_rate=record["penalty_rate"],
        has_cauchy_intercept=record["cauchy_intercept"],
    )
    return _restore_slab_effects(effects, record, part_record)
