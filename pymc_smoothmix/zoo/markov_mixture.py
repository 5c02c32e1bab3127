"""Mixtures whose allocations follow a hidden Markov chain."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Literal

import pymc as pm

from pymc_smoothmix.data.time_index import TimeIndexSpec
from pymc_smoothmix.model.arguments.common import FamilyArgument, count_components
from pymc_smoothmix.model.arguments.conjugate import build_conjugate_config
from pymc_smoothmix.model.arguments.ordinal import build_config_for_response
from pymc_smoothmix.model.arguments.prior_settings import parse_priors
from pymc_smoothmix.model.arguments.spike_slab import build_spike_slab_config
from pymc_smoothmix.model.arguments.switching import Switching
from pymc_smoothmix.model.config import HIERARCHICAL, SHARING_MODES
from pymc_smoothmix.model.spec import build_spec
from pymc_smoothmix.validation import validate_names
from pymc_smoothmix.zoo.assembly import add_mixture
from pymc_smoothmix.zoo.user_tensors import UserTensors


def markov_mixture(
    formula: str,
    data: Any,
    *,
    states: int | None = None,
    transition: str | None = None,
    autoregressive: int = 0,
    switching: Switching | None = None,
    initial: Literal["free", "stationary"] | None = None,
    family: FamilyArgument = "gaussian",
    links: str | Mapping[str, str] | None = None,
    formulas: Mapping[str, str] | None = None,
    sharing: str | Mapping[str, str] = "proportional",
    select: bool | str | Sequence[str] = False,
    keep: str | Sequence[str] = (),
    priors: str | Mapping[str, Any] = "default",
    offset: Any = None,
    exposure: str | float | None = None,
    trials: str | int | None = None,
    missing: Literal["raise", "drop"] = "raise",
    series: str | None = None,
    time: str | None = None,
    name: str | None = None,
) -> pm.Model:
    """Build a Markov-switching regression.

        y_t | s_t = j ~ f(θ_j(x_t))
        P(s_t = j | s_{t−1} = i) = p_ij

    The default is Geweke's conjugate Gaussian model, y_t | s_t = j ~ N(x_t′β + α_j, 1/(h·h_j)).
    Other families, and any model with `transition`, `autoregressive` or `switching`, have the
    unit-information priors of `smooth_mixture`. Each row of the transition matrix P has a Dirichlet
    prior or, with `transition` or `autoregressive`, normal priors on its log odds.

    Parameters
    ----------
    formula : str
        ``"y ~ terms"``. It may contain lagged terms, such as ``lag(y)`` and ``weighted_abs(y)``.
    data : DataFrame or dict
        A pandas or polars data frame, or a dict of columns. Each row is one time step, in
        chronological order within its series.
    states : int, optional
        The number of states, from 1 to 50. The default is 2, or the length of `family`.
    transition : str, optional
        ``"~ terms"`` for z in p_ij ∝ exp(z_t′γ_ij). A row's z governs the transition into its own
        step (Filardo, 1994). `select` and `priors` call this predictor ``"transition"``.
    autoregressive : int, default 0
        The order p of Hamilton's (1989) autoregression: Σ_l φ_l·(y_{t−l} − μ_{t−l}) is added to
        the location, where each μ is that of its own step's state. The predictor of φ is ``"ar"``.
    switching : str, sequence of str or dict, optional
        The terms of the first parameter that differ between the states, ``"Intercept"`` included,
        or such lists by parameter, with True for all terms and False for none. It overrides
        `sharing`. ``{"sigma": False}`` gives a common variance, and ``{"ar": True}`` a φ for each
        state.
    initial : {"free", "stationary"}, optional
        The distribution of each series' first state: ``"free"`` estimates it under a uniform
        prior, and ``"stationary"`` derives it from P. The default is ``"free"`` if there are
        several series and the priors are not ``"fixed"``, and otherwise ``"stationary"``.
    family : str, Family or list, default "gaussian"
        The emission density f; see `smooth_mixture`.
    select, keep : optional
        See `smooth_mixture`; `select` defaults to False here.
    links, formulas, offset, exposure, trials : optional
        See `smooth_mixture`. With the Gaussian family they require ``priors="unit_information"``.
    sharing : str or dict, default "proportional"
        How the states share slopes, for all parameters or by name: ``"proportional"`` (common
        slopes), ``"separate"`` (state-specific slopes) or ``"reference"`` (common slopes plus a
        deviation for each state). Outside the conjugate Gaussian model, also ``"hierarchical"``.
    priors : str or dict, default "default"
        A preset (``"default"``, ``"fixed"`` or ``"unit_information"``), or settings by name, whose
        key ``"preset"`` names the preset that they override. ``"transition"`` takes
        ``"concentration"`` and ``"persistence"`` or, if it is a predictor, the ``"mean"`` of its
        log odds and, like ``"ar"``, the settings of a gate. The conjugate model takes the
        state-level settings of `compound_markov_mixture`, and the others those of `smooth_mixture`.
    missing : {"raise", "drop"}, default "raise"
        Whether a missing value raises an error or its row is dropped. A dropped row keeps its time
        step, so the Markov chain still makes a transition there.
    series : str, optional
        The column or index level that identifies independent series. They share all parameters.
    time : str, optional
        The column or index level used to validate the row order. The default is a datetime one,
        if there is one.
    name : str, optional
        A prefix for the variables and dims, so that several mixtures can share one model.

    Returns
    -------
    pm.Model
        The enclosing model if called inside ``with pm.Model()``, and otherwise a new one, for
        `smx.fit` or `pm.sample`. Print a new one to see its design columns and priors.

    Raises
    ------
    ValueError
        If an argument is invalid, or is not supported by the conjugate Gaussian model.

    References
    ----------
    Geweke, J. (2005). Modeling conditional distributions with mixture models: theory and
    inference. Journal of Applied Econometrics invited lecture, Venice.

    Hamilton, J. D. (1989). A new approach to the economic analysis of nonstationary time series
    and the business cycle. Econometrica 57, 357–384.

    Filardo, A. J. (1994). Business-cycle phases and their transitional dynamics. Journal of
    Business and Economic Statistics 12, 299–308.
    """
    common_arguments: dict[str, Any] = {
        "select": select,
        "keep": keep,
        "priors": priors,
        "missing": missing,
        "time_index": TimeIndexSpec(series, time),
        "initial": initial,
    }
    observation_arguments: dict[str, Any] = {
        "offset": offset,
        "exposure": exposure,
        "trials": trials,
    }
    preset, _ = parse_priors(priors, ("default", "fixed", "unit_information", "published"))
    chain_arguments: dict[str, Any] = {
        "transition": transition,
        "autoregressive": autoregressive,
        "switching": switching,
    }
    has_plain_chain = transition is None and autoregressive == 0 and switching is None
    if family != "gaussian" or preset == "unit_information" or not has_plain_chain:
        tensors, common_arguments["priors"], observation_arguments["offset"] = UserTensors.extract(
            priors, offset
        )
        build_config = partial(
            build_spike_slab_config,
            "Markov mixture",
            formula,
            links=links,
            components=states,
            formulas=formulas,
            sharing=sharing,
            **chain_arguments,
            **observation_arguments,
            **common_arguments,
        )
        config = build_config_for_response(build_config, family, data)
        return add_mixture(build_spec(tensors.declare(config), data), name, tensors)

    states = count_components(family, states, "states", 2)
    options = {"formulas": formulas, "links": links}
    unsupported = [key for key, value in options.items() if value]
    unsupported += [key for key, value in observation_arguments.items() if value is not None]
    if unsupported:
        names = ", ".join(f"`{key}`" for key in unsupported)
        raise ValueError(
            f"The conjugate prior of family='gaussian' does not support {names}. "
            'Pass priors="unit_information".'
        )
    if not isinstance(sharing, str):
        validate_names(sharing, ["mu"], "parameter with slopes in `sharing`")
        sharing = sharing.get("mu", "proportional")
    validate_names([sharing], SHARING_MODES, "parameterization in `sharing`")
    if sharing == HIERARCHICAL:
        raise ValueError(
            "The conjugate prior of family='gaussian' does not support sharing='hierarchical'. "
            'Pass priors="unit_information".'
        )
    config = build_conjugate_config(
        "Markov mixture",
        formula,
        levels=["state"],
        states=states,
        common="~ 1" if sharing == "separate" and states > 1 else None,
        varying="~ 1" if sharing == "proportional" else None,
        **common_arguments,
    )
    return add_mixture(build_spec(config, data), name)
