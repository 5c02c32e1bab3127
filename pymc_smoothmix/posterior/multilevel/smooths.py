"""The posterior of a smooth's function, with its linear part, at given covariates."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.data.formulas.expressions import Expression, parse_code
from pymc_smoothmix.data.formulas.parsing import FormulaTerm, format_term, get_term_columns
from pymc_smoothmix.model.config import GATE, TRANSITION
from pymc_smoothmix.model.predictors import Predictor
from pymc_smoothmix.model.spec import ModelSpec
from pymc_smoothmix.posterior.draws import PosteriorDraws
from pymc_smoothmix.prediction.intervals import compute_equal_tailed_interval
from pymc_smoothmix.prediction.thinning import select_evenly_spaced
from pymc_smoothmix.validation import validate_names


class Smooth(NamedTuple):
    """A `term` of a `predictor` that contains a `spline`, written as s() or tps()."""

    predictor: Predictor
    term: FormulaTerm
    spline: Expression

    @property
    def label(self) -> str:
        return format_term(self.term)

    @property
    def covariates(self) -> tuple[str, ...]:
        return self.spline.columns

    @property
    def by_columns(self) -> list[str]:
        """The columns that the spline interacts with."""
        return sorted(get_term_columns([self.term]).difference(self.covariates))


def find_smooth(spec: ModelSpec, term: str | None, parameter: str | None) -> Smooth:
    """Return the smooth that `term` names, in `parameter` or else the first predictor with it.

    `term` is its label in the summary, its text in the formula, or one of its covariates.
    """
    smooths = [
        Smooth(predictor, formula_term, expression)
        for predictor in spec.predictors
        for formula_term in predictor.design.formula_terms
        for expression in formula_term
        if expression.is_smooth or expression.is_thin_plate
    ]
    if not smooths:
        raise ValueError("This model has no smooth, such as s(x). Use `fit.plot.mean`.")
    if parameter is not None:
        names = dict.fromkeys(smooth.predictor.name for smooth in smooths)
        validate_names([parameter], names, "parameter with a smooth")
        smooths = [smooth for smooth in smooths if smooth.predictor.name == parameter]
    matches = [smooth for smooth in smooths if term in (None, smooth.label)]
    if not matches and str(term).startswith(("s(", "tps(")):
        spline, by = parse_code(str(term), spec.data.frame.columns).pop_keyword("by")
        matches = [s for s in smooths if s.spline == spline and (by is None or by in s.term)]
    matches = matches or [smooth for smooth in smooths if (term,) == smooth.covariates]
    matches = matches or [smooth for smooth in smooths if term in smooth.covariates]
    if len({smooth.label for smooth in matches}) != 1:
        labels = list(dict.fromkeys(smooth.label for smooth in smooths))
        raise ValueError(f"`term` must name one of the smooths {labels}; got {term!r}.")
    return matches[0]


def is_shareable(spec: ModelSpec, predictor_name: str) -> bool:
    """Return whether all components have the predictor, which is not so for log odds."""
    is_used = spec.family.find_components(predictor_name, spec.component_count)
    return predictor_name not in (GATE, TRANSITION) and bool(is_used.all())


def summarize_smooth(
    draws: PosteriorDraws, smooth: Smooth, rows: pd.DataFrame, component: Any, ci_prob: float
) -> dict[Any, Floats]:
    """Map each component to the mean and bounds (row, 3) of f(x) = Σ_j (b_j(x) − b̄_j)·β_j.

    The sum covers the columns b_j of all terms that use only the smooth's covariates and its `by`
    columns, and b̄_j is the mean over the training rows. The only key is None if all components
    share the function. `component` selects one of them, unless it is None.
    """
    design, name = smooth.predictor.design, smooth.predictor.name
    columns = get_term_columns([smooth.term])
    terms = [format_term(t) for t in design.formula_terms if get_term_columns([t]) <= columns]
    is_used = np.isin(design.parent_terms, terms)[design.term_indices]
    matrix = design.remove_scaling().build_matrix(draws.spec.data.prepare_columns(rows, design))
    matrix = (matrix - design.center)[:, is_used]
    array = draws.coefficients[f"{name}_coefficients"]
    slopes = array.values.reshape(draws.draw_count, *array.shape[2:])[..., 1:][..., is_used]
    slopes = slopes[select_evenly_spaced(draws.draw_count)]
    labels = array[array.dims[2]].values.tolist()
    if component is not None and component not in labels:
        raise ValueError(f"`component` must be one of {labels} for {name}, not {component!r}.")
    if is_shareable(draws.spec, name) and np.allclose(slopes, slopes[:, :1], rtol=1e-9, atol=0):
        labels, component = [None], None
    estimates = {}
    for index, label in enumerate(labels):
        if component in (None, label):
            values = slopes[:, index] @ matrix.T
            bounds = compute_equal_tailed_interval(values, ci_prob)
            estimates[label] = np.column_stack([values.mean(axis=0), *bounds])
    return estimates
