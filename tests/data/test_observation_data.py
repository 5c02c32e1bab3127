"""Offsets, trials, weights, bounds and groups: their values and their validation."""

import numpy as np
import pytest

import pymc_smoothmix as smx
from tests.cases import add_observation_columns, get_spec, make_small_frame

FRAME = add_observation_columns(make_small_frame("poisson", 30))


def test_weights_give_same_priors_and_design_as_replicated_rows():
    frame = FRAME.assign(f=FRAME.f - (FRAME.index == 2))
    replicated_frame = frame.loc[frame.index.repeat(frame.f)]
    options = {
        "family": "negative_binomial",
        "components": 2,
        "exposure": "t",
        "gate": "~ poly(w, 2)",
    }
    formula = "y ~ bs(x, df=4) + tps(w, knots=2) + g"
    weighted = get_spec(smx.smooth_mixture(formula, frame, weights="f", **options))
    replicated = get_spec(smx.smooth_mixture(formula, replicated_frame, **options))
    assert 2 not in weighted.data.frame.index
    for actual, expected in zip(weighted.slab_terms, replicated.slab_terms, strict=True):
        rows = weighted.data.frame
        np.testing.assert_allclose(
            actual.design.build_matrix(rows), expected.design.build_matrix(rows), atol=1e-9
        )
        for field in ("intercept_mean", "intercept_sd", "precision", "pseudo_prior_sd"):
            np.testing.assert_allclose(
                getattr(actual.prior, field), getattr(expected.prior, field), 1e-5, 1e-9
            )


def test_rescaling_exposure_shifts_only_intercept_prior():
    first, second = (
        get_spec(smx.smooth_mixture("y ~ x", FRAME, family="negative_binomial", **options))
        for options in ({"exposure": "t"}, {"offset": "log(t * 1e6)"})
    )
    shifts = [
        from_exposure.prior.intercept_mean - from_offset.prior.intercept_mean
        for from_exposure, from_offset in zip(first.slab_terms, second.slab_terms, strict=True)
    ]
    np.testing.assert_allclose(shifts, [np.log(1e6), 0], atol=1e-5)
    np.testing.assert_allclose(
        first.slab_terms[0].prior.precision, second.slab_terms[0].prior.precision, 1e-5
    )


def test_dot_excludes_source_columns_and_gate_excludes_within_group_covariates():
    frame = FRAME[["y", "x", "z", "t", "id"]]
    model = smx.smooth_mixture(
        "y ~ .", frame, family="poisson", components=2, exposure="t", groups="id"
    )
    assert [term.design.terms for term in get_spec(model).slab_terms] == [("x", "z"), ("z",)]
    assert "in 10 groups" in repr(model)


def test_row_with_missing_bound_or_weight_raises_or_is_dropped():
    frame = FRAME.assign(f=FRAME.f.where(FRAME.index != 3), t=FRAME.t.where(FRAME.index != 5) + 50)
    options = {"family": "poisson", "weights": "f", "censored": (None, "t")}
    with pytest.raises(ValueError, match="'t' has 1 missing"):
        smx.smooth_mixture("y ~ x", frame, **options)
    assert len(get_spec(smx.smooth_mixture("y ~ x", frame, missing="drop", **options)).data.y) == 28


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": "t"}, r"non-negative integers.*t is 0\.5.*rows 0, 3"),
        ({"exposure": "t - 1"}, "positive numbers"),
        ({"exposure": "g"}, "column of numbers"),
        ({"exposure": "time"}, "'time', which is not a column"),
        ({"exposure": "t", "family": "gaussian"}, "needs a log link"),
        ({"offset": "x - x.mean()"}, "depends on other rows"),
        ({"trials": "n"}, "has no `trials`"),
        ({"family": "binomial"}, "needs `trials`"),
        ({"family": "binomial", "trials": 2}, "exceeds its `trials`"),
        ({"censored": (None, 2)}, "beyond its .* equals its bound"),
        ({"censored": ("n", "t")}, "lower bound below"),
        ({"censored": (None, "g")}, "must hold numbers"),
        ({"truncated": (1, None)}, "beyond its"),
        ({"truncated": (0, None), "family": "generalized_poisson"}, "closed form"),
        ({"truncated": (0, None), "groups": "id", "components": 2}, "both `groups` and"),
        ({"groups": "id", "components": 2, "gate": "~ x"}, "'x' varies within"),
        ({"weights": "f", "time": "id"}, "series cannot take `weights`"),
        ({"priors": {"mu": {"size": 1}}}, "below its 1 selectable term"),
        ({"priors": {"mu": {"shrinkage": [1, 2, 3]}}, "components": 2}, "one for each set"),
        ({"priors": {"mu": {"slab_variance": {"w": 1}}}}, "Unknown term"),
        ({"priors": {"mu": {"inclusion": (1, 0)}}}, "strictly between"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_argument_raises(options, message):
    with pytest.raises(ValueError, match=message):
        smx.smooth_mixture("y ~ x", FRAME, **{"family": "poisson"} | options)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"weights": FRAME.f}, "name of a column"), ({"censored": 3}, "must be a pair")],
    ids=["weights", "censored"],
)
def test_argument_of_invalid_type_raises(options, message):
    with pytest.raises(TypeError, match=message):
        smx.smooth_mixture("y ~ x", FRAME, family="poisson", **options)
