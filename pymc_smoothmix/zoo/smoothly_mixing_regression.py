"""The smoothly mixing regression of Geweke and Keane."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import pymc as pm

from pymc_smoothmix.data.time_index import TimeIndexSpec
from pymc_smoothmix.model.arguments.conjugate import build_conjugate_config
from pymc_smoothmix.model.arguments.unused_gate import validate_unused_gate
from pymc_smoothmix.model.spec import build_spec
from pymc_smoothmix.validation import validate_names
from pymc_smoothmix.zoo.assembly import add_mixture


def smoothly_mixing_regression(
    formula: str,
    data: Any,
    *,
    components: int = 2,
    varying: str = "~ 1",
    gate: str | None = None,
    grid: Mapping[str, tuple[float, float]] | Literal["rows"] | None = None,
    select: bool | str | Sequence[str] = False,
    keep: str | Sequence[str] = (),
    priors: str | Mapping[str, Any] = "default",
    missing: Literal["raise", "drop"] = "raise",
    series: str | None = None,
    time: str | None = None,
    name: str | None = None,
) -> pm.Model:
    """Build a mixture of normal regressions with a multinomial probit gate.

        y | s = j ~ N(x′β + v′α_j, 1/(h·h_j))
        s = argmax_j w_j,    w ~ N(Γz, I)

    The rows of Γ sum to zero. The priors of β, α and Γ specify the magnitudes of x′β, v′α and Γz on
    a grid of covariate values, so they are invariant to the basis of a polynomial such as
    ``poly(a, 2) * poly(b, 2)``.

    Parameters
    ----------
    formula : str
        ``"y ~ terms"``: the response and the covariates x, whose slopes all components share.
    data : DataFrame or dict
        A pandas or polars data frame, or a dict of columns.
    components : int, default 2
        The number of components, from 1 to 50.
    varying : str, default "~ 1"
        ``"~ terms"`` for v, whose slopes differ by component. A term may be in both x and v.
    gate : str, optional
        ``"~ terms"`` for z. The default is the terms of `formula`; ``"~ 1"`` gives constant
        weights.
    grid : dict or "rows", optional
        The grid's range (lower, upper) by covariate name. The default range covers the central 99%
        of the rows. ``"rows"`` uses the training rows as the grid.
    select : bool, str or list of str, default False
        Where terms have inclusion indicators: ``"mu"``, ``"gate"``, or True for both. A term of
        both x and v has one indicator. The prior inclusion probability is 0.5.
    keep : str or list of str, optional
        Terms that are always included.
    priors : str or dict, default "default"
        A preset (``"default"`` or ``"fixed"``), or a dict of these settings. Its key ``"preset"``
        names the preset that they override.

        - ``"mu"``: ``"mean"``, ``"sd"``, ``"component_spread"``.
        - ``"sigma"``: ``"scale"``, ``"df"``, ``"component_df"``, ``"resolution"``.
        - ``"gate"``: ``"sd"``.
    missing : {"raise", "drop"}, default "raise"
        Whether a missing value raises an error or its row is dropped from every formula.
    series, time : str, optional
        For lagged terms, the columns that identify each row's series and time; see
        `markov_mixture`.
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
    if isinstance(grid, str):
        validate_names([grid], ["rows"], "`grid`")
    config = build_conjugate_config(
        "Smoothly mixing regression",
        formula,
        levels=["component"],
        components_per_state=components,
        varying=varying,
        gate=gate,
        gate_link="probit",
        grid=None if isinstance(grid, str) else dict(grid or {}),
        select=select,
        keep=keep,
        priors=priors,
        missing=missing,
        time_index=TimeIndexSpec.from_arguments(series, time),
    )
    validate_unused_gate(config, gate, data)
    return add_mixture(build_spec(config, data), name)
