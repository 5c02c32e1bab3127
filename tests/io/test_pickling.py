"""A pickled fit gives the same results after loading, in this process and in a new one."""

import pickle
import subprocess
import sys

import numpy as np
import pymc as pm
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal

import pymc_smoothmix as smx
from tests.cases import GUMBEL, build_case_model, make_small_frame, sample_fit

FRAME = make_small_frame("gaussian", 40)


def fit_edited_model():
    model = smx.smooth_mixture("y ~ x", FRAME)
    idata = sample_fit(model, 10, tune=10).idata
    return smx.Fit(pm.do(model, {"sigma_intercept": np.array([0.5])}), idata)


FIT_BUILDERS = {
    "panel": lambda: sample_fit(build_case_model("weighted panel", rows=24), 10, tune=10),
    "custom family": lambda: sample_fit(
        smx.smooth_mixture("y ~ x", FRAME, family=GUMBEL), 10, tune=10
    ),
    "variational": lambda: smx.fit(
        smx.two_part("y ~ x", make_small_frame("hurdle_lognormal", 150)),
        method="variational",
        draws=20,
    ),
    "extended series": lambda: sample_fit(
        smx.markov_mixture("y ~ lag(y)", FRAME[:30]), 10, tune=10
    ).extend(FRAME[30:]),
    "edited model": fit_edited_model,
}


@pytest.mark.parametrize("name", FIT_BUILDERS)
def test_unpickled_fit_gives_same_results(name):
    fit = FIT_BUILDERS[name]()
    expected = fit.predict().logpdf()
    loaded = pickle.loads(pickle.dumps(fit))
    assert_series_equal(loaded.predict().logpdf(), expected)
    assert_frame_equal(loaded.summary(), fit.summary())
    assert loaded.model.named_vars.keys() == fit.model.named_vars.keys()
    if fit.spec.data.time_series:
        actual, expected = (f.forecast(2, paths=50, random_seed=1).paths for f in (loaded, fit))
        np.testing.assert_array_equal(actual, expected)


def test_extend_shares_the_model():
    fit = sample_fit(smx.markov_mixture("y ~ 1", FRAME[:30]), 10, tune=10)
    assert fit.extend(FRAME[30:]).model is fit.model


@pytest.mark.slow
def test_new_process_loads_joblib_dump(tmp_path):
    joblib = pytest.importorskip("joblib")
    fits = [build_fit() for build_fit in FIT_BUILDERS.values()]
    # Computed first, so that the dump includes any cached addresses of compiled code.
    expected = [fit.predict().logpdf().sum() for fit in fits]
    joblib.dump(fits, tmp_path / "fits.joblib")
    code = "import joblib\nfor f in joblib.load('fits.joblib'): print(f.predict().logpdf().sum())"
    result = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert list(map(float, result.stdout.split())) == pytest.approx(expected, rel=1e-12)
