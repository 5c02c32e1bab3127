"""A hidden Markov model whose emission in each state is a mixture of normals."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import pymc as pm

from pymc_smoothmix.data.time_index import TimeIndexSpec
from pymc_smoothmix.model.arguments.conjugate import build_conjugate_config
from pymc_smoothmix.model.spec import build_spec
from pymc_smoothmix.zoo.assembly import add_mixture


def compound_markov_mixture(
    formula: str,
    data: Any,
    *,
    states: int = 2,
    components: int = 2,
    initial: Literal["free", "stationary"] | None = None,
    serial_correlation: bool = True,
    select: bool | str | Sequence[str] = False,
    keep: str | Sequence[str] = (),
    priors: str | Mapping[str, Any] = "default",
    missing: Literal["raise", "drop"] = "raise",
    series: str | None = None,
    time: str | None = None,
    name: str | None = None,
) -> pm.Model:
    """Build a Markov mixture with persistent states and transitory components within each state.

        y_t | state i, component j ~ N(x_t′β + φ_i + ψ_ij, 1/(h·h_i·h_ij))
        P(s_t = j | s_{t−1} = i) = p_ij
        P(component j | state i) = r_ij

    The offsets satisfy Σ_j r_ij·ψ_ij = 0 and Σ_i π_i·φ_i = 0, where π is the stationary
    distribution of P, so x′β is the mean of y.

    Parameters
    ----------
    formula : str
        ``"y ~ terms"``. It may contain lagged terms, such as ``lag(y)`` and ``weighted_abs(y)``.
    data : DataFrame or dict
        A pandas or polars data frame, or a dict of columns. Each row is one time step, in
        chronological order within its series.
    states : int, default 2
        The number of states.
    components : int, default 2
        The number of components in each state. ``states * components`` is at most 50.
    initial : {"free", "stationary"}, optional
        The distribution of each series' first state: ``"free"`` estimates it under a uniform
        prior, and ``"stationary"`` derives it from P. The default is ``"free"`` if there are
        several series and the priors are not ``"fixed"``, and otherwise ``"stationary"``.
    serial_correlation : bool, default True
        False sets φ = 0. Then y is serially uncorrelated given x, but can still have skewness and
        volatility clustering.
    select : bool, default False
        Whether each term has an inclusion indicator, whose prior probability is 0.5.
    keep : str or list of str, optional
        Terms that are always included.
    priors : str or dict, default "default"
        A preset (``"default"`` or ``"fixed"``), or a dict of these settings. Its key ``"preset"``
        names the preset that they override.

        - ``"mu"``: ``"mean"``, ``"sd"``, ``"state_spread"``, ``"component_spread"``.
        - ``"sigma"``: ``"scale"``, ``"df"``, ``"state_df"``, ``"component_df"``,
          ``"resolution"``.
        - ``"transition"``: ``"concentration"``, ``"persistence"``.
        - ``"weight"``: ``"concentration"``.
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

    References
    ----------
    Geweke, J. (2005). Modeling conditional distributions with mixture models: theory and
    inference. Journal of Applied Econometrics invited lecture, Venice.
    """
    config = build_conjugate_config(
        "Compound Markov mixture",
        formula,
        levels=["state", "component"],
        states=states,
        components_per_state=components,
        has_zero_mean_offsets=True,
        initial=initial,
        serial_correlation=serial_correlation,
        select=select,
        keep=keep,
        priors=priors,
        missing=missing,
        time_index=TimeIndexSpec(series, time),
    )
    return add_mixture(build_spec(config, data), name)
