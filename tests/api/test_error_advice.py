"""The code that an error message recommends is valid and runs."""

import inspect
import re
from functools import partial
from types import SimpleNamespace

import numpy as np
import pymc as pm
import pytest

import pymc_smoothmix as smx
from tests.cases import make_small_frame, sample_fit
from tests.fixed_draws import build_fit


def build_regression(**options):
    return smx.smooth_mixture("y ~ x", make_small_frame("gaussian", 20), **options)


def randomize_design(model):
    with model:
        noise = pm.Normal("noise")
    return pm.do(model, {"mu_design": model["mu_design"].get_value() + noise})


def extract_call(error):
    return re.findall(r"`(.+?)`", str(error.value))[-1]


@pytest.mark.parametrize("select", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_advice_for_random_design_samples_model(select):
    model = randomize_design(build_regression(select=select))
    with pytest.raises(ValueError, match="depend on a random variable") as step_error:
        sample_fit(model, 5)
    with pytest.raises(ValueError, match="a Fit cannot read") as fit_error:
        smx.fit(model)
    assert extract_call(step_error) == extract_call(fit_error)
    options = {"draws": 10, "tune": 10, "chains": 1, "compute_convergence_checks": False}
    sample_briefly = partial(pm.sample, quiet=True, random_seed=1, **options)
    namespace = {"model": model, "pm": SimpleNamespace(**vars(pm) | {"sample": sample_briefly})}
    idata = eval(extract_call(step_error), namespace)
    assert np.ptp(idata["posterior"]["noise"].values) > 0


def test_advice_for_fixed_scale_is_nuts():
    with pytest.raises(ValueError, match=r"smx\.fit\(model, method='nuts'\)"):
        sample_fit(pm.do(build_regression(), {"mu_scale": [1.0, 1.0]}), 5)


@pytest.mark.parametrize("report", [smx.Fit.classes, lambda fit: fit.forecast(1)])
def test_advice_names_factory_that_takes_argument(report):
    with pytest.raises(ValueError, match="smx") as error:
        report(build_fit(build_regression(select=False)))
    factory, argument = re.fullmatch(r"smx\.(\w+)\(\.\.\., (\w+)=\)", extract_call(error)).groups()
    assert argument in inspect.signature(getattr(smx, factory)).parameters
