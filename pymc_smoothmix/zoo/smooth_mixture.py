"""The generalized smooth mixture of Villani, Kohn and Nott."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Literal

import pymc as pm

from pymc_smoothmix.data.time_index import TimeIndexSpec
from pymc_smoothmix.model.arguments.common import FamilyArgument
from pymc_smoothmix.model.arguments.ordinal import build_config_for_response
from pymc_smoothmix.model.arguments.spike_slab import build_spike_slab_config
from pymc_smoothmix.model.arguments.unused_gate import validate_unused_gate
from pymc_smoothmix.model.spec import build_spec
from pymc_smoothmix.validation import validate_names
from pymc_smoothmix.zoo.assembly import add_mixture
from pymc_smoothmix.zoo.user_tensors import UserTensors

type Bound = str | float | None


def smooth_mixture(
    formula: str,
    data: Any,
    *,
    family: FamilyArgument = "gaussian",
    links: str | Mapping[str, str] | None = None,
    components: int | None = None,
    formulas: Mapping[str, str] | None = None,
    gate: str | None = None,
    gate_link: Literal["logit", "probit"] = "logit",
    sharing: str | Mapping[str, str] = "separate",
    select: bool | str | Sequence[str] | None = None,
    keep: str | Sequence[str] = (),
    split: str | Sequence[str] = (),
    priors: str | Mapping[str, Any] = "default",
    offset: Any = None,
    exposure: str | float | None = None,
    trials: str | int | None = None,
    weights: str | None = None,
    survey_weights: str | None = None,
    survey_clusters: str | None = None,
    survey_strata: str | None = None,
    censored: tuple[Bound, Bound] | None = None,
    interval: tuple[Bound, Bound] | None = None,
    truncated: tuple[Bound, Bound] | None = None,
    groups: str | None = None,
    missing: Literal["raise", "drop"] = "raise",
    series: str | None = None,
    time: str | None = None,
    name: str | None = None,
) -> pm.Model:
    """Build a mixture of regressions whose weights depend on covariates.

    For components k = 1, …, K and the family's parameters j = 1, …, J,

        p(y | x) = Σ_k ω_k(z)·f(y | θ_1k, …, θ_Jk)
        link_j(θ_jk) = α_jk + x_j′β_jk
        ω_k(z) ∝ exp(z′γ_k)

    The slopes have a spike-and-slab prior. The slab is a unit-information prior with a learnt
    scale for each term, which gives it heavy tails. A term is included with probability ½, which
    is learnt instead if there are many candidates, and only together with its lower-order terms.

    Parameters
    ----------
    formula : str
        ``"y ~ terms"``: the response, and the covariates of the family's first parameter. Every
        formula may have smooths such as ``s(x)``, and group-level terms such as ``(1 + x | g)``.
    data : DataFrame or dict
        A pandas or polars data frame, or a dict of columns.
    family : str, Family or list, default "gaussian"
        The component density f: a custom `Family`, one of these names, or a list that has one for
        each component, all with the same support.

        - Real: ``"gaussian"``, ``"student_t"``, ``"split_t"``.
        - Positive: ``"lognormal"``, ``"gamma"``, ``"weibull"``, ``"pareto"``,
          ``"inverse_gaussian"``.
        - Non-negative with zeros: ``"hurdle_gamma"``, ``"hurdle_lognormal"``.
        - Proportions: ``"beta"``, or with zeros and ones ``"ordered_beta"``.
        - Counts: ``"poisson"``, ``"negative_binomial"``, ``"generalized_poisson"``,
          ``"zero_inflated_poisson"``, ``"zero_inflated_negative_binomial"``,
          ``"hurdle_poisson"``, ``"hurdle_negative_binomial"``.
        - Ordered levels: ``"ordinal"``.
        - Successes: ``"bernoulli"``, ``"binomial"``, ``"beta_binomial"``.
    links : str or dict, optional
        The link of the first parameter, or links by parameter name: ``"identity"``, ``"log"``,
        ``"softplus"``, ``"logit"``, ``"probit"`` or ``"cloglog"``. The inverse link must map into
        the parameter's domain.
    components : int, optional
        The number of components, from 1 to 50. The default is 1, or the length of `family`.
    formulas : dict, optional
        ``"~ terms"`` for the other parameters, by name. An omitted parameter has only an intercept.
    gate : str, optional
        ``"~ terms"`` for z. The default is the terms of `formula`; ``"~ 1"`` gives constant
        weights.
    gate_link : {"logit", "probit"}, default "logit"
        ``"probit"`` allocates each row to argmax_k (z′γ_k + ε_k), with independent ε_k ~ N(0, 1).
    sharing : str or dict, default "separate"
        How the components share slopes, for all parameters or by name: ``"separate"`` (no
        sharing), ``"hierarchical"`` (the β_k have the same terms, and are shrunk toward their mean
        by a learnt amount), ``"proportional"`` (β_k = β) or ``"reference"`` (β_k = β + δ_k).
        Intercepts are never shared.
    select : bool, str or sequence of str, optional
        Whether to select variables, or the parameters (including ``"gate"``) that have selection.
        The default is True, except with `survey_weights`.
    keep : str or sequence of str, optional
        Terms that are exempt from selection in every formula that contains them.
    split : str or sequence of str, optional
        Terms whose columns are selected individually. Otherwise the columns of a factor share one
        indicator. The knots of `tps` are always selected individually.
    priors : str or dict, default "default"
        A preset (``"default"``, ``"fixed"`` or ``"published"``), or settings by parameter name:
        ``"mean"`` and ``"sd"`` of the parameter at the covariate means, ``"shrinkage"``,
        ``"inclusion"``, ``"size"``, ``"slab_variance"``, ``"group_scale"`` and ``"resolution"``.
        ``"knot_inclusion": "gate"`` ties the knots of ``tps()`` to the gate's weights.
        ``"coefficients"`` maps a coefficient in the data's units to a PyMC distribution, a tensor
        or a number, or to a list with one of those or None for each component. The key
        ``"preset"`` names the preset that the settings override.
    offset : str, float, tensor or dict, optional
        A column, expression, number or tensor that is added to the first parameter's linear
        predictor, or tensors by parameter. A tensor has the shape (row,) or (component, row).
    exposure : str or float, optional
        A column, expression or number whose logarithm is an offset.
    trials : str or int, optional
        A column, expression or number that gives the number of trials of a binomial family.
    weights : str, optional
        The column of frequency weights: the number of times that each row was observed.
    survey_weights : str, optional
        The column of sampling weights, in any unit. They weight the likelihood, and the draws of
        the coefficients are then corrected for the design.
    survey_clusters, survey_strata : str, optional
        The columns that identify the primary sampling units and the strata. By default each row
        is sampled on its own, from one stratum.
    censored : tuple, optional
        The censoring bounds (lower, upper), each a column, expression, number or None. A response
        that equals a bound is censored: the latent value is at or beyond that bound.
    interval : tuple, optional
        The ends (lower, upper) of an interval that holds the latent value, in the same form. They
        are equal for an exact value. If `data` has the response's column, it must lie within them.
    truncated : tuple, optional
        The truncation bounds (lower, upper), in the same form. Rows whose response is outside them
        are absent from the data.
    groups : str, optional
        The column that identifies the groups of a panel. All rows of a group are allocated to the
        same component.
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
    Villani, M., Kohn, R. and Nott, D. J. (2012). Generalized smooth finite mixtures.
    Journal of Econometrics 171, 121–133.
    """
    validate_names([gate_link], ("logit", "probit"), "`gate_link`")
    tensors, priors, offset = UserTensors.extract(priors, offset)
    build_config = partial(
        build_spike_slab_config,
        "Smooth mixture",
        formula,
        links=links,
        components=components,
        formulas=formulas,
        gate=gate,
        gate_link=gate_link,
        sharing=sharing,
        select=survey_weights is None if select is None else select,
        keep=keep,
        split=split,
        offset=offset,
        exposure=exposure,
        trials=trials,
        weights=weights,
        survey_weights=survey_weights,
        survey_clusters=survey_clusters,
        survey_strata=survey_strata,
        censored=censored,
        interval=interval,
        truncated=truncated,
        groups=groups,
        priors=priors,
        missing=missing,
        time_index=TimeIndexSpec.from_arguments(series, time),
    )
    config = build_config_for_response(build_config, family, data)
    validate_unused_gate(config, gate, data)
    return add_mixture(build_spec(tensors.declare(config), data), name, tensors)
