"""The coefficients and indicators as scalar variables with readable names.

ArviZ broadcasts all variables against each other in some plots, and gives each dimension a column
of labels in others. Scalars avoid both.
"""

from collections.abc import Iterator, Mapping
from itertools import compress

import numpy as np
import xarray as xr

from pymc_smoothmix.data.formulas.parsing import format_term
from pymc_smoothmix.model.spec import ModelSpec
from pymc_smoothmix.posterior.coefficients import build_coefficient_index
from pymc_smoothmix.posterior.diagnostics.chain_statistics import find_varying_quantities
from pymc_smoothmix.posterior.draws import PosteriorDraws
from pymc_smoothmix.posterior.reading import SAMPLE_DIMS
from pymc_smoothmix.posterior.reports.inclusion import compute_inclusion_by_predictor

type Elements = Mapping[str, tuple[str, int]]
"""For each name, an array of `Fit.coefficients` and an index into one flattened draw of it."""


def escape_label(label: str) -> str:
    """Return `label` without a DataTree's path separator, and without Matplotlib's mathtext."""
    label = label.replace("/", "÷")
    return label.replace("$", r"\$") if label.count("$") > 1 else label


def select_elements(draws: PosteriorDraws) -> Elements:
    """Return the coefficients to report, with names such as "mu[0, x]".

    One that all components share appears once, as "mu[x]". The basis columns of splines are
    omitted, and so is a constant, for which ArviZ cannot compute ranks.
    """
    elements: dict[str, tuple[str, int]] = {}
    basis_columns = set(_iter_basis_columns(draws.spec))
    for array_name, array in draws.coefficients.items():
        values = array.values.reshape(*array.shape[:3], -1)
        is_varying = find_varying_quantities(values.reshape(*array.shape[:2], -1))
        is_shared = (values == values[:, :, :1]).all(axis=(0, 1, 2))
        is_shared &= array.dims[2] in ("component", "participation_component")
        is_shared, keys = np.tile(is_shared, array.shape[2]), build_coefficient_index(array)
        for index in np.argsort(is_shared, kind="stable").tolist():
            parameter, component, term = keys[index]
            if is_varying[index] and (parameter, term) not in basis_columns:
                labels = [] if is_shared[index] else [str(component)]
                labels += [term] if array.ndim > 3 else []
                name = escape_label(f"{parameter}[{', '.join(labels)}]")
                elements.setdefault(name, (str(array_name), index))
    return elements


def _iter_basis_columns(spec: ModelSpec) -> Iterator[tuple[str, str]]:
    for predictor in spec.predictors:
        design = predictor.design
        knot_terms = set(
            map(format_term, compress(design.formula_terms, design.find_thin_plate_terms()))
        )
        parents = (design.parent_terms[index] for index in design.term_indices)
        knots = (
            c for c, parent in zip(design.columns, parents, strict=True) if parent in knot_terms
        )
        yield from ((predictor.name, column) for column in (*design.get_smooth_columns(), *knots))


def extract_elements(coefficients: xr.Dataset, elements: Elements) -> xr.Dataset:
    """Return a variable (chain, draw) for each of `elements`."""
    flat = {name: x.values.reshape(*x.shape[:2], -1) for name, x in coefficients.items()}
    return xr.Dataset(
        {
            name: (SAMPLE_DIMS, flat[key][..., index].copy())
            for name, (key, index) in elements.items()
        },
        {dim: coefficients[dim] for dim in SAMPLE_DIMS},
    )


def build_indicator_group(draws: PosteriorDraws) -> xr.Dataset:
    """Return whether each selectable term enters any component, as integers (chain, draw)."""
    arrays = {}
    for predictor, included in compute_inclusion_by_predictor(draws).items():
        groups = (term.label for term in predictor.group_terms if term.inclusion < 1)
        selectable_terms = {*predictor.selectable_terms, *groups}
        for term, values in zip(predictor.term_labels, included.T, strict=True):
            if term in selectable_terms:
                name = escape_label(f"{predictor.name}[{term}]")
                arrays[name] = draws.to_data_array(values.astype(np.int64), {})
    return xr.Dataset(arrays)
