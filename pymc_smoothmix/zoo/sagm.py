"""The smooth adaptive Gaussian mixture of Villani, Kohn and Giordani."""

from typing import Any

import pymc as pm

from pymc_smoothmix.data.formulas.parsing import split_formula
from pymc_smoothmix.zoo.smooth_mixture import smooth_mixture


def sagm(formula: str, data: Any, *, components: int = 2, **options: Any) -> pm.Model:
    """Build a smooth adaptive Gaussian mixture: gated, heteroscedastic Gaussian regressions.

        p(y | x) = Σ_k ω_k(x)·N(y | α_k + x′β_k, exp(a_k + x′δ_k)²)
        ω_k(x) ∝ exp(x′γ_k)

    The mean, the log standard deviation and the gate have the same candidate terms, and variable
    selection determines which of them each includes. The knots of ``tps(x)`` are selected
    individually.

    Parameters
    ----------
    formula : str
        ``"y ~ terms"``: the response and the covariates x.
    data : DataFrame or dict
        A pandas or polars data frame, or a dict of columns.
    components : int, default 2
        The number of components, from 1 to 50.
    **options
        Other arguments of `smooth_mixture`, except `family`. ``formulas={"sigma": "~ terms"}`` and
        ``gate="~ terms"`` replace the terms of the standard deviation and of the gate.

    Returns
    -------
    pm.Model
        The model, for `smx.fit` or `pm.sample`. Print it to see its design columns and priors.

    References
    ----------
    Villani, M., Kohn, R. and Giordani, P. (2009). Regression density estimation using smooth
    adaptive Gaussian mixtures. Journal of Econometrics 153, 155–173.
    """
    formulas = {"sigma": split_formula(formula)[1], **(options.pop("formulas", None) or {})}
    return smooth_mixture(
        formula, data, family="gaussian", components=components, formulas=formulas, **options
    )
