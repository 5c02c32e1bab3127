"""The levels of an ordinal response, and its cutpoints."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from statsmodels.miscmodels.ordinal_model import OrderedModel

import pymc_smoothmix as smx
from pymc_smoothmix.evaluation.refitting import rebuild_spec
from tests.cases import get_spec, sample_fit

RNG, LEVELS = np.random.default_rng(0), ["never", "rarely", "often", "always"]
X = RNG.normal(2, 1, 400)
CODES = np.digitize(X + RNG.logistic(size=400), [1, 2, 4])
FRAME = pd.DataFrame({"x": X, "y": pd.Categorical.from_codes(CODES, LEVELS, ordered=True)})


@pytest.mark.parametrize("link", ["logit", pytest.param("probit", marks=pytest.mark.slow)])
def test_slope_and_cutpoints_match_statsmodels_after_saving(link, tmp_path):
    model = smx.smooth_mixture("y ~ x", FRAME, family="ordinal", links=link, select=False)
    sample_fit(model).save(tmp_path / "fit.nc")
    fit = smx.load(tmp_path / "fit.nc")
    statsmodels_result = OrderedModel(CODES, X, distr=link).fit(method="bfgs", disp=False)
    table = fit.summary().droplevel(["parameter", "component"])
    table = table.loc[["x", "never | rarely", "rarely | often", "often | always"]]
    expected = [
        statsmodels_result.params[0],
        *statsmodels_result.model.transform_threshold_params(statsmodels_result.params)[1:-1],
    ]
    assert (abs(table["mean"] - expected) < 0.4 * table["sd"]).all()
    probabilities = fit.predict(FRAME[:5]).pdf([range(4)])
    np.testing.assert_allclose(probabilities, statsmodels_result.predict(X[:5, None]), atol=0.01)
    np.testing.assert_allclose(
        fit.predict(FRAME[:5]).pdf(), probabilities.values[range(5), CODES[:5]]
    )


def test_levels_are_read_in_their_declared_order():
    enum = pl.DataFrame({"x": X, "y": pl.Series(FRAME.y.tolist(), dtype=pl.Enum(LEVELS))})
    unused = FRAME.assign(y=FRAME.y.cat.set_categories(["unknown", *LEVELS]))
    for data, first in (enum, 0), (unused, 0), (FRAME.assign(y=CODES + 1), 1):
        spec = get_spec(smx.smooth_mixture("y ~ x", data, family="ordinal"))
        assert spec.family.name == f"ordinal({first} to {first + 3})"
        np.testing.assert_array_equal(spec.data.y, first + CODES)


@pytest.mark.parametrize("code", [0, 1, 3])
def test_fold_without_a_level_keeps_the_codes(code):
    model, is_test = smx.smooth_mixture("y ~ x", FRAME, family="ordinal"), code == CODES
    spec = rebuild_spec(get_spec(model), FRAME[~is_test], CODES[~is_test], FRAME[is_test])
    assert (spec.data.evaluate_response(spec.data.prepare_frame(FRAME[is_test])) == code).all()


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (FRAME.y.astype(str), {}, "have no order.*ordered=True"),
        (CODES * 10, {}, "consecutive"),
        (CODES - 1, {}, "non-negative"),
        (np.arange(400) % 13, {}, "from 2 to 12 levels"),
        (CODES, {"links": "cloglog"}, "logit or probit"),
        (CODES, {"formulas": {"gap_3": "~ x"}}, "gap_3"),
    ],
)
def test_invalid_response_is_rejected(y, options, message):
    with pytest.raises(ValueError, match=message):
        smx.smooth_mixture("y ~ x", FRAME.assign(y=y), family="ordinal", **options)
