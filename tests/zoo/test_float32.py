"""Results do not depend on PyTensor's `floatX`."""

import os
import subprocess
import sys

import numpy as np
import pytensor
import pytest
from pandas.testing import assert_series_equal

import pymc_smoothmix as smx
from pymc_smoothmix.distributions.inspection import view_mixture
from tests.cases import make_small_frame, sample_fit

FRAME = make_small_frame("gaussian", 30).set_axis([f"r{i}" for i in range(30)])
SCRIPT = """
import numpy as np, pymc as pm, pymc_smoothmix as smx
data = smx.datasets.medical_spending()[:80].assign(log_med=lambda d: np.log1p(d.med))
gumbel = smx.Family(pm.Gumbel, {"mu": "identity", "beta": "log"})
for model in (
    smx.smooth_mixture("log_med ~ age", data, components=2, censored=(0, None)),
    smx.smooth_mixture("np.floor(log_med) ~ age", data, family="negative_binomial"),
    smx.smooth_mixture("log_med ~ age", data, family=gumbel),
    smx.compound_markov_mixture("log_med ~ lag(log_med)", data),
    smx.two_part("med ~ age", data),
):
    fit = smx.fit(model, draws=10, tune=10, chains=1, cores=1, random_seed=1, progressbar=False)
    predictive = fit.predict()
    # The intercepts have PyMC's own normal density, whose constant follows floatX.
    variables = [v for v in model.basic_RVs if not v.name.endswith("_intercept")]
    logp = model.compile_logp(variables, mode="FAST_COMPILE")(model.initial_point())
    results = predictive.logpdf(), predictive.mean(), predictive.quantile(0.8), logp
    print(*map(np.sum, results), smx.simulate(model, random_seed=1).data.iloc[:, -1].sum())
"""


def test_fit_keeps_index_and_saves_under_float32(tmp_path):
    expected = sample_fit(smx.smooth_mixture("y ~ x", FRAME), 10, tune=10).predict().logpdf()
    with pytensor.config.change_flags(floatX="float32"):
        fit = sample_fit(smx.smooth_mixture("y ~ x", FRAME), 10, tune=10)
        fit.save(tmp_path / "fit.nc")
        for actual in (fit, smx.load(tmp_path / "fit.nc")):
            assert_series_equal(actual.predict().logpdf(), expected, check_exact=True)


def test_set_data_preserves_values_and_large_step_indices_under_float32():
    y = np.random.default_rng(0).normal(size=2**15 + 1)  # Its last index overflows int16.
    with pytensor.config.change_flags(floatX="float32"):
        smx.set_data(model := smx.markov_mixture("y ~ 1", FRAME), {"y": y})
    np.testing.assert_array_equal(view_mixture(model).get_response(), y)
    np.testing.assert_array_equal(
        view_mixture(model).get_sequence_index().row_steps, np.arange(len(y))
    )


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::pymc_smoothmix.ConvergenceWarning")
def test_nuts_gives_same_draws_under_float32():
    options = {"draws": 20, "tune": 20, "chains": 1, "cores": 1, "random_seed": 1}
    draws = []
    for dtype in ("float32", "float64"):
        with pytensor.config.change_flags(floatX=dtype):
            model = smx.smooth_mixture("y ~ x", FRAME, select=False)
            draws.append(smx.fit(model, method="nuts", progressbar=False, **options).coefficients)
    assert draws[0].equals(draws[1])


@pytest.mark.slow
def test_process_configured_for_float32_gives_same_results():
    outputs = []
    for dtype in ("float32", "float64"):
        flags = f"{os.environ.get('PYTENSOR_FLAGS', '')},floatX={dtype}"
        result = subprocess.run(
            [sys.executable, "-c", SCRIPT],
            env=os.environ | {"PYTENSOR_FLAGS": flags},
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stderr
        outputs.append(np.loadtxt(result.stdout.splitlines()))
    np.testing.assert_allclose(*outputs, rtol=1e-12)
