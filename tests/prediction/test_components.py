"""The predictive distribution of one component."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pymc_smoothmix as smx
from tests import known_mixture
from tests.cases import make_small_frame, sample_fit

ROWS = pd.DataFrame({"x": [-1.0, 0.5, 4000.0], "g": "b", "y": [-3.0, 4.0, 4000.0]})


@pytest.mark.parametrize("method", ["predict", "predict_long_run"])
@pytest.mark.parametrize("component", [0, 1])
def test_component_is_relabelled_and_ignores_the_gate(method, component):
    predict = getattr(known_mixture.get_fit_at_true_values(), method)
    _, mean, sd = (values[component] for values in known_mixture.get_true_parameters(ROWS.x, 1))
    predictive = predict(ROWS, component=component)
    np.testing.assert_allclose(predictive.logpdf(ROWS.y), stats.norm.logpdf(ROWS.y, mean, sd))
    np.testing.assert_allclose(predictive.quantile(0.9), stats.norm.ppf(0.9, mean, sd))
    np.testing.assert_allclose(predictive.interval("mean"), np.tile(mean, (3, 1)).T)


def test_states_of_an_autoregression_recombine_into_the_prediction():
    model = smx.markov_mixture("ret ~ 1", smx.datasets.sp500()[:80], autoregressive=2)
    fit = sample_fit(model, 1, chains=1)
    densities = np.transpose([fit.predict(component=state).pdf() for state in range(2)])
    predictive = fit.predict()
    np.testing.assert_allclose((predictive.membership() * densities).sum(axis=1), predictive.pdf())


def test_unknown_and_unlabelled_components_are_rejected():
    with pytest.raises(ValueError, match="from 0 to 1"):
        known_mixture.get_fit_at_true_values().predict(component=2)
    fit = sample_fit(smx.two_part("y ~ x", make_small_frame("hurdle_lognormal", 60)), 10)
    with pytest.raises(ValueError, match="no labels"):
        fit.predict(component=0)
