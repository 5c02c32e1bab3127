"""The prior of a smooth's coefficients: normal, with its roughness penalty as the precision.

The penalty is scaled so that the nonlinear part has the prior variance of one linear term, on
average over the rows. A learnt scale τ multiplies its sd, and so sets the smoothness.
"""

import re

import numpy as np

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.data.formulas.design_matrix import Design


def apply_roughness_penalties(design: Design, precision: Floats, correlation: Floats) -> Floats:
    """Return the slopes' `precision` (column, column) with each smooth independent and penalised.

    `correlation` is that of the design's columns, which must not be split.
    """
    precision = precision.copy()
    for term in np.flatnonzero(design.find_smooth_terms()).tolist():
        columns = np.flatnonzero(design.term_indices == term)
        block, information = np.ix_(columns, columns), np.diag(precision)[columns].min()
        conversion = design.to_data_units(np.eye(len(precision))[columns])[:, columns]
        penalty = conversion @ _expand_penalty(design, term, columns) @ conversion.T
        variance = np.trace(np.linalg.solve(penalty, correlation[block]))
        precision[columns], precision[:, columns] = 0, 0
        precision[block] = information * variance * penalty
    return precision


def _expand_penalty(design: Design, term: int, columns: Ints) -> Floats:
    """Return the penalty of a term's columns, in the data's units.

    A smooth that is multiplied by other columns has a separate penalty for each of them.
    """
    penalty, names = np.ones((len(columns),) * 2), [design.columns[c] for c in columns]
    for expression in design.formula_terms[term]:
        if expression.is_smooth:
            (state,) = (s for s in design.variables[expression].state.values() if "penalty" in s)
            pattern = re.compile(rf"{re.escape(expression.label)}\[(\d+)\]")
            indices = [int(pattern.findall(name)[0]) - 1 for name in names]
            penalty *= state["penalty"][np.ix_(indices, indices)]
            names = [pattern.sub("", name) for name in names]
    return penalty * np.equal.outer(names, names)
