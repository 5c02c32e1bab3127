"""`SpikeSlab`: slopes with variable selection, for use in a custom PyMC model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from pytensor.compile import SharedVariable
from pytensor.compile.builders import OpFromGraph
from pytensor.tensor import TensorVariable

from pymc_smoothmix.data.formulas.design_matrix import Design
from pymc_smoothmix.data.formulas.expressions import parse_name
from pymc_smoothmix.data.frames import is_numeric, select_columns, to_frame, validate_complete
from pymc_smoothmix.distributions.coefficients import (
    InclusionRV,
    IndicatorRV,
    ScaleRV,
    SlabRV,
    add_coefficients,
)
from pymc_smoothmix.messages import format_values
from pymc_smoothmix.model.arguments.prior_settings import validate_prior_setting
from pymc_smoothmix.model.coefficient_sets import CoefficientSets
from pymc_smoothmix.model.priors.elicitation import CoefficientPrior, compute_default_inclusion
from pymc_smoothmix.model.priors.moments import compute_correlation, regularize_moments
from pymc_smoothmix.model.priors.scales import build_scale_prior
from pymc_smoothmix.model.priors.spike_and_slab import configure_selection
from pymc_smoothmix.model.terms.slab import SlabEffects
from pymc_smoothmix.validation import validate_names

_SINGLE_COEFFICIENT_SET = CoefficientSets(
    ("0",), np.ones((1, 1)), slice(0, 0), slice(0, 1), shares_indicators=True
)


# Separate Op classes tell `NewtonSelection` that the likelihood is user-defined.
class StandaloneInclusionRV(InclusionRV):
    pass


class StandaloneIndicatorRV(IndicatorRV):
    pass


class StandaloneSlabRV(SlabRV):
    pass


class StandaloneScaleRV(ScaleRV):
    pass


STANDALONE_RV_CLASSES = {
    "scale": StandaloneScaleRV,
    "inclusion": StandaloneInclusionRV,
    "included": StandaloneIndicatorRV,
    "slab": StandaloneSlabRV,
}


class Slopes(OpFromGraph):
    """The map from (slab, indicators if any) to the slopes. A step locates them by this Op."""


def SpikeSlab(
    name: str,
    x: Any,
    *,
    sd: float | None = None,
    inclusion: float | tuple[float, float] | None = None,
    size: float | None = None,
    terms: Sequence[str] | None = None,
    keep: str | Sequence[str] = (),
    model: pm.Model | None = None,
) -> TensorVariable:
    """Add slopes with a spike-and-slab prior to a model. Excluded slopes are exactly 0.

    With R the correlation matrix of the columns of `x`, the standardised slopes of an included set
    S are N(0, sd²·(R_SS)⁻¹). By default each term has a learnt scale instead of `sd`, which gives
    it Cauchy tails. `pm.sample` assigns the variables to `NewtonSelection` for any likelihood.

    Parameters
    ----------
    name : str
        The name of the slopes. The model also gets the free variables ``{name}_included`` and
        ``{name}_slab``, and ``{name}_scale`` and ``{name}_inclusion`` if those are learnt.
    x : array, DataFrame or pm.Data
        The numeric design matrix (row, column), without an intercept column.
    sd : float, optional
        A fixed prior sd of the change in the linear predictor per sd of a column, if that column
        is the only one included. The default learnt scales are about 1 a priori, which suits a log
        or logit link. For the mean of a normal y, standardise y or set `sd` to about its sd.
    inclusion : float or tuple of float, optional
        The prior inclusion probability of each term, or (a, b) to learn it under a Beta(a, b)
        prior. The default is at most ½, and is learnt if there are many terms.
    size : float, optional
        The prior expected number of included terms, as an alternative to `inclusion`.
    terms : sequence of str, optional
        A term name for each column. Adjacent columns with the same name share one indicator.
    keep : str or sequence of str, optional
        Terms that are always included.
    model : pm.Model, optional
        The model to add the variables to. The default is the model on the context stack.

    Returns
    -------
    TensorVariable
        The slopes (column,) in the units of `x`, as a `pm.Deterministic`.

    Raises
    ------
    ValueError
        If `x` is not a complete numeric matrix, if both `inclusion` and `size` are given, or if
        an argument is invalid.
    """
    model, arguments = pm.modelcontext(model), {"inclusion": inclusion, "size": size}
    name = model.name_for(name)  # The prefix makes the dims of nested models distinct.
    settings = {key: value for key, value in arguments.items() if value is not None}
    if len(settings) > 1:
        raise ValueError("Pass either `inclusion` or `size`, not both: `size` sets the inclusion.")
    learns_scales, sd = sd is None, 1.0 if sd is None else sd
    for key, value in (settings | {"sd": sd}).items():
        validate_prior_setting(f"`{key}`", key, value, allows_sequence=True)
    frame = _to_numeric_frame(x)
    design = Design.fit([(parse_name(column, frame.columns),) for column in frame.columns], frame)
    design = design if terms is None else _assign_terms(design, terms)
    keep = [keep] if isinstance(keep, str) else list(keep)
    validate_names(keep, design.terms, "term in `keep`")

    correlation = compute_correlation(design.build_matrix(frame), np.ones(len(frame)))
    pseudo_prior_sd = sd / np.sqrt(1 + len(frame) / 4)
    prior = CoefficientPrior(
        0.0,
        1.0,
        regularize_moments(correlation, True) / sd**2,
        compute_default_inclusion(*frame.shape),
        pseudo_prior_sd,
    )
    selectable_terms = tuple(term for term in design.terms if term not in keep)
    is_learnt = np.full(len(design.columns), learns_scales)
    prior = replace(
        prior, scales=build_scale_prior(design, selectable_terms, is_learnt, scales_intercept=False)
    )
    effects = SlabEffects(
        name, design, _SINGLE_COEFFICIENT_SET, prior, selectable_terms=selectable_terms
    )
    effects = configure_selection(effects, settings, correlation, True)
    variables = add_coefficients(model, effects, STANDALONE_RV_CLASSES)

    roles = [role for role in ("slab", "included") if role in effects.variable_names]
    inputs = [variables[effects.variable_names[role]] for role in roles]
    slab, *included = inner_inputs = [variable.type() for variable in inputs]
    masked = slab * effects.compute_column_mask(*included) if included else slab
    slopes = Slopes(inner_inputs, [masked[0] / design.scale], inline=True)(*inputs)
    return pm.Deterministic(name, slopes, model=model, dims=f"{name}_column")


def _to_numeric_frame(x: Any) -> pd.DataFrame:
    x = x.get_value() if isinstance(x, SharedVariable) else x
    if isinstance(x, np.ndarray | list):
        if np.ndim(x) != 2:
            raise ValueError(f"`x` must be a matrix (row, column), but has shape {np.shape(x)}.")
        x = pd.DataFrame(x).add_prefix("x")
    frame = to_frame(x)
    frame = select_columns(frame, list(frame.columns))
    validate_complete(frame, "Impute the missing values of `x`, or drop these rows.")
    if frame.empty:
        raise ValueError(f"`x` must have at least one row and column, but has shape {frame.shape}.")
    if non_numeric_columns := [name for name in frame if not is_numeric(frame[name])]:
        raise ValueError(
            f"`x` has non-numeric columns: {format_values(non_numeric_columns)}. Encode a factor "
            "with `pandas.get_dummies`, and give its columns the same name in `terms`."
        )
    return frame.astype(float)


def _assign_terms(design: Design, terms: Sequence[str]) -> Design:
    codes, names = pd.factorize(np.array(list(map(str, terms)), dtype=object))
    if len(codes) != len(design.columns) or (np.diff(codes) < 0).any():
        raise ValueError(
            f"`terms` must have one name for each of the {len(design.columns)} columns of `x`, "
            f"with the columns of a term next to each other; got {list(terms)}."
        )
    return replace(design, terms=tuple(names), parent_terms=tuple(names), term_indices=codes)
