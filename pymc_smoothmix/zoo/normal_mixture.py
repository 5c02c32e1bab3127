"""Regression with errors from a mixture of normals."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import pymc as pm

from pymc_smoothmix.data.time_index import TimeIndexSpec
from pymc_smoothmix.model.arguments.conjugate import build_conjugate_config
from pymc_smoothmix.model.spec import build_spec
from pymc_smoothmix.zoo.assembly import add_mixture


def normal_mixture(
    formula: str,
    data: Any,
    *,
    components: int = 2,
    select: bool | str | Sequence[str] = False,
    keep: str | Sequence[str] = (),
    priors: str | Mapping[str, Any] = "default",
    missing: Literal["raise", "drop"] = "raise",
    series: str | None = None,
    time: str | None = None,
    name: str | None = None,
) -> pm.Model:
    """Build a linear regression whose residuals follow a finite mixture of normals.

        y | s = j ~ N(x′β + α_j, 1/(h·h_j))
        P(s = j) = p_j

    The slopes β are common to all components, and each component has its own intercept and
    variance. The priors are conditionally conjugate: β is normal, α is normal given h, the
    precisions h and h_j are gamma, and p is Dirichlet.

    Parameters
    ----------
    formula : str
        ``"y ~ terms"``: the response and the covariates x.
    data : DataFrame or dict
        A pandas or polars data frame, or a dict of columns.
    components : int, default 2
        The number of components, from 1 to 50.
    select : bool, default False
        Whether each term has an inclusion indicator, whose prior probability is 0.5.
    keep : str or list of str, optional
        Terms that are always included.
    priors : str or dict, default "default"
        A preset (``"default"`` or ``"fixed"``), or a dict of these settings. Its key ``"preset"``
        names the preset that they override.

        - ``"mu"``: ``"mean"``, ``"sd"``, ``"component_spread"``.
        - ``"sigma"``: ``"scale"``, ``"df"``, ``"component_df"``, ``"resolution"``.
        - ``"weight"``: ``"concentration"``.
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
    config = build_conjugate_config(
        "Normal mixture",
        formula,
        levels=["component"],
        components_per_state=components,
        select=select,
        keep=keep,
        priors=priors,
        missing=missing,
        time_index=TimeIndexSpec.from_arguments(series, time),
    )
    return add_mixture(build_spec(config, data), name)
