"""The terms of a model that are lags of y, and the design matrices as functions of them."""

import numpy as np
import pandas as pd

from pymc_smoothmix.array_types import Bools, Floats
from pymc_smoothmix.model.spec import ModelSpec
from pymc_smoothmix.posterior.typical_values import get_typical_value
from pymc_smoothmix.prediction.heavy_tails import MAX_NAN_FRACTION


class ResponseLags:
    """The autoregressive part of a model.

    A design column that involves no lag of y is held at its training mean. A covariate that shares
    a term with a lag is held at its typical value instead.

    Attributes
    ----------
    terms
        The lagged expressions that depend on y.
    labels
        Their column names.
    order
        The largest lag.
    reference_row
        One row with the typical values of the lags and of the covariates that interact with them.
    """

    def __init__(self, spec: ModelSpec) -> None:
        self._spec, data = spec, spec.data
        assert data.time_series
        self.terms = [term for term in data.time_series.lagged if data.depends_on_response(term)]
        self.labels = {term.label for term in self.terms}
        self.order = max(term.transform.lag for term in self.terms)
        self._evaluated_columns = set(self.labels)
        for predictor in spec.predictors:
            for factors in predictor.design.get_term_keys():
                columns = {name for factor in factors for name in factor.columns}
                if columns & self.labels:
                    self._evaluated_columns |= columns
        self.reference_row = data.frame.iloc[:1].copy()
        for name in self._evaluated_columns:
            column = data.frame[name]
            typical = pd.Series([get_typical_value(column)], dtype=column.dtype)
            self.reference_row[name] = typical.array

    def build_matrices(self, lag_values: dict[str, Floats]) -> list[Floats]:
        """Return each predictor's design (row, 1 + column), given each term's values (row,)."""
        row_count = len(next(iter(lag_values.values())))
        frame = self.reference_row.take(np.zeros(row_count, np.int64)).assign(**lag_values)
        designs = [predictor.design for predictor in self._spec.predictors]
        matrices = {}
        for design in dict.fromkeys(designs):
            term_names = dict.fromkeys(design.parent_terms)
            evaluated_terms = {
                name
                for name, factors in zip(term_names, design.get_term_keys(), strict=True)
                if any(self._evaluated_columns.intersection(factor.columns) for factor in factors)
            }
            # The columns are centred, so 0 is the training mean.
            matrix = matrices[design] = np.zeros((row_count, 1 + len(design.columns)))
            matrix[:, 0] = 1
            if evaluated_terms:
                mask = [design.parent_terms[i] in evaluated_terms for i in design.term_indices]
                matrix[:, 1:] = design.build_matrix(frame) * mask
        return [matrices[design] for design in designs]

    def select_stationary_draws(self, values: Floats, is_stationary: Bools) -> Floats:
        """Return `values[is_stationary]`; raise ValueError if it omits over 5% of the draws."""
        if (fraction := 1 - is_stationary.mean()) > MAX_NAN_FRACTION:
            raise ValueError(
                f"{self._spec.data.response!r} is not stationary under {fraction:.0%} of the "
                f"posterior draws, because of {', '.join(sorted(self.labels))}, so it has no "
                "long-run moments. For its distribution at a finite horizon, use `fit.forecast`."
            )
        return values[is_stationary]
