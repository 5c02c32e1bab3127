"""The two-part model of Chen, Zhang, Yang and Xia, for semicontinuous responses."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import pymc as pm

from pymc_smoothmix.model.arguments.two_part import build_two_part_config
from pymc_smoothmix.model.arguments.unused_gate import validate_unused_gate
from pymc_smoothmix.model.two_part import build_two_part_spec
from pymc_smoothmix.zoo.assembly import add_mixture


def two_part(
    formula: str,
    data: Any,
    *,
    errors: Literal["dirichlet_process", "normal", "smooth_mixture"] = "dirichlet_process",
    formulas: Mapping[str, str] | None = None,
    link: Literal["logit", "probit", "cloglog"] | None = None,
    slopes: Literal["lasso", "spike_and_slab"] | None = None,
    keep: str | Sequence[str] = (),
    atoms: int | None = None,
    components: int | None = None,
    gate: str | None = None,
    priors: str | Mapping[str, Any] = "default",
    exposure: str | float | None = None,
    weights: str | None = None,
    missing: Literal["raise", "drop"] = "raise",
    name: str | None = None,
) -> pm.Model:
    """Build a two-part model: a binary regression for y > 0, and a regression for log y if y > 0.

        link(P(y > 0)) = α + x′β          (participation)
        log y | y > 0 = x′ψ + ε           (amount)
        ε ~ Σ_k π_k·N(γ_k, (σ_k·exp(z′δ))²)

    The observed variable is y itself, so predictions and LOO are in the units of y.

    Parameters
    ----------
    formula : str
        ``"y ~ terms"``: the non-negative response, and the default covariates of both parts.
    data : DataFrame or dict
        A pandas or polars data frame, or a dict of columns.
    errors : {"dirichlet_process", "normal", "smooth_mixture"}, default "dirichlet_process"
        The distribution of ε: a Dirichlet-process mixture of normals, a single normal, or a smooth
        mixture in which the weights, the slopes and σ depend on covariates.
    formulas : dict, optional
        ``"~ terms"`` for ``"participation"`` or ``"amount"``, replacing the terms of `formula`, and
        for ``"sigma"``: the covariates z, of which there are none by default. Only a smooth mixture
        takes group-level terms in ``"sigma"``.
    link : {"logit", "probit", "cloglog"}, optional
        The link of the participation probability. The default is ``"logit"``, except with
        `exposure`, which requires ``"cloglog"``.
    slopes : {"lasso", "spike_and_slab"}, optional
        The prior of the slopes. The default is the adaptive Bayesian lasso, except with
        ``errors="smooth_mixture"`` or a term ``s(x)``, which require the spike-and-slab prior.
    keep : str or sequence of str, optional
        Terms that are exempt from selection under the spike-and-slab prior.
    atoms : int, optional
        The truncation level of the Dirichlet process, at most 1,000. The default is 6 + 3·log n,
        where n is the number of positive observations.
    components : int, optional
        The number of components of a smooth mixture. The default is 2.
    gate : str, optional
        ``"~ terms"`` for the gate of a smooth mixture. The default is the terms of the amount.
    priors : str or dict, default "default"
        A preset (``"default"``, ``"fixed"`` or, with the lasso, ``"published"``), or settings for
        ``"participation"``, ``"amount"``, ``"sigma"``, ``"atoms"`` and ``"concentration"``; a
        smooth mixture has ``"gate"`` instead of the last two. The key ``"preset"`` names the preset
        that the settings override.
    exposure : str or float, optional
        A column, expression or number t, such as the duration of a policy. It multiplies the rate
        of events, P(y > 0) = 1 − exp(−t·exp(α + x′β)), and does not change the amount.
    weights : str, optional
        The column of frequency weights: the number of times that each row was observed.
    missing : {"raise", "drop"}, default "raise"
        Whether a missing value raises an error or its row is dropped from both parts.
    name : str, optional
        A prefix for the variables and dims, so that several mixtures can share one model.

    Returns
    -------
    pm.Model
        The enclosing model if called inside ``with pm.Model()``, and otherwise a new one, for
        `smx.fit` or `pm.sample`. Print a new one to see its design columns and priors.

    References
    ----------
    Chen, Zhang, Yang and Xia. Robust model fitting for two-part model within Bayesian
    semiparametric framework: variational approach.
    """
    config = build_two_part_config(
        formula,
        errors=errors,
        formulas=formulas or {},
        link=link,
        slopes=slopes,
        keep=keep,
        atoms=atoms,
        components=components,
        gate=gate,
        priors=priors,
        exposure=exposure,
        weights=weights,
        missing=missing,
    )
    validate_unused_gate(config, gate, data)
    return add_mixture(build_two_part_spec(config, data), name)
