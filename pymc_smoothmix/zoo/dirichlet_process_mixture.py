"""A regression whose errors are a Dirichlet-process mixture of normals."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import pymc as pm

from pymc_smoothmix.model.arguments.dirichlet_process import build_dirichlet_process_config
from pymc_smoothmix.model.atom_regression import build_atom_regression_spec
from pymc_smoothmix.zoo.assembly import add_mixture


def dirichlet_process_mixture(
    formula: str,
    data: Any,
    *,
    formulas: Mapping[str, str] | None = None,
    atoms: int | None = None,
    select: bool | str | Sequence[str] = True,
    keep: str | Sequence[str] = (),
    priors: str | Mapping[str, Any] = "default",
    offset: str | float | None = None,
    weights: str | None = None,
    missing: Literal["raise", "drop"] = "raise",
    name: str | None = None,
) -> pm.Model:
    """Build a regression whose errors are a mixture of an unknown number of normals.

        y = x′ψ + ε
        ε ~ Σ_k π_k·N(γ_k, (σ_k·exp(z′δ))²)

    The weights π are those of a Dirichlet process, and the atoms (γ_k, σ_k) are draws from its
    normal–inverse-gamma base measure. ``"y ~ 1"`` estimates the density of y. See
    `Fit.occupied_atoms` and `Fit.error_density`.

    Parameters
    ----------
    formula : str
        ``"y ~ terms"``: the response, and the covariates x of its mean. It may have smooths such as
        ``s(x)``, and group-level terms such as ``(1 + x | g)``.
    data : DataFrame or dict
        A pandas or polars data frame, or a dict of columns.
    formulas : dict, optional
        ``{"sigma": "~ terms"}``: the covariates z, which scale the sd of every atom. It may have
        smooths, but no group-level terms.
    atoms : int, optional
        The truncation level of the Dirichlet process, at most 1,000. The default is 6 + 3·log n,
        where n is the number of observations.
    select : bool, str or sequence of str, default True
        Whether to select variables, or which of ``"mu"`` and ``"sigma"`` have selection. The slopes
        have the spike-and-slab prior of `smooth_mixture`.
    keep : str or sequence of str, optional
        Terms that are exempt from selection in every formula that contains them.
    priors : str or dict, default "default"
        A preset (``"default"`` or ``"fixed"``), or settings for ``"mu"``, ``"sigma"``, ``"atoms"``
        and ``"concentration"``. The key ``"preset"`` names the preset that the settings override.
    offset : str or float, optional
        A column, expression or number that is added to the mean.
    weights : str, optional
        The column of frequency weights: the number of times that each row was observed.
    missing : {"raise", "drop"}, default "raise"
        Whether a missing value raises an error or its row is dropped.
    name : str, optional
        A prefix for the variables and dims, so that several mixtures can share one model.

    Returns
    -------
    pm.Model
        The enclosing model if called inside ``with pm.Model()``, and otherwise a new one, for
        `smx.fit` or `pm.sample`. Print a new one to see its design columns and priors.

    References
    ----------
    Escobar, M. D. and West, M. (1995). Bayesian density estimation and inference using mixtures.
    Journal of the American Statistical Association 90, 577–588.
    """
    config = build_dirichlet_process_config(
        formula,
        formulas=formulas or {},
        atoms=atoms,
        select=select,
        keep=keep,
        priors=priors,
        offset=offset,
        weights=weights,
        missing=missing,
    )
    return add_mixture(build_atom_regression_spec(config, data), name)
