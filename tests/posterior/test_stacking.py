"""Chains that cannot mix are stopped early, and weighted by stacking in predictions only."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import optimize, stats

import pymc_smoothmix as smx
from pymc_smoothmix.api import extension
from pymc_smoothmix.api.extension import stack_unmixed_chains
from pymc_smoothmix.posterior.stacking import STACKING_WEIGHT, compute_stacking_weights
from tests import known_mixture
from tests.api.sampling_runs import BACKEND_OPTIONS, build_model, record_runs
from tests.cases import sample_fit
from tests.posterior.edited_draws import copy_raw_draws, edit_draws, sample_regression


def build_unmixed_fit(y, means, **options):
    """Return a normal model whose chains are frozen at these means, with an sd of 1."""
    frame = pd.DataFrame({"y": y, "count": options.pop("counts", 1), "time": range(len(y))})

    def freeze_chains(draws):
        draws["mu_intercept"][...] = np.reshape(means, (-1, 1, 1))
        draws["sigma_intercept"][...] = 0

    model = smx.smooth_mixture("y ~ 1", frame, **options)
    return edit_draws(sample_fit(model, 500, len(means)), freeze_chains)


def simulate_two_groups():
    return np.random.default_rng(0).normal(np.repeat([0, 3], [150, 50]))


@pytest.mark.parametrize("is_weighted", [False, True])
def test_weights_maximize_the_penalized_log_score(is_weighted):
    y, counts = simulate_two_groups(), np.repeat([1, 1 + 4 * is_weighted], [150, 50])
    options = {"counts": counts, "weights": "count"} if is_weighted else {}
    weights = stack_unmixed_chains(build_unmixed_fit(y, [0, 3], **options)).draws.stacking_weights

    def compute_loss(weight):
        density = weight * stats.norm.pdf(y) + (1 - weight) * stats.norm.pdf(y, 3)
        return -counts @ np.log(density) - np.log(weight * (1 - weight))

    expected = optimize.minimize_scalar(compute_loss, bounds=(0, 1)).x
    assert weights == pytest.approx([expected, 1 - expected], abs=1e-4)


def test_predictions_are_stacked_and_summaries_are_not(tmp_path):
    unmixed = build_unmixed_fit(simulate_two_groups(), [0, 3, 3, 30], time="time")
    fit = stack_unmixed_chains(unmixed)
    expected = fit.draws.stacking_weights @ [0, 3, 3, 30]
    assert expected < 1.1
    assert unmixed.predict().mean().iloc[0] == pytest.approx(9)
    pd.testing.assert_frame_equal(fit.summary(), unmixed.summary())

    fit.save(tmp_path / "fit.nc")
    later = pd.DataFrame({"y": [0.5], "time": [200]})
    copies = smx.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit)), fit.extend(later)
    for result in (fit, *copies):
        # Rounding to whole draws changes the weight of the distant chain by up to 0.001.
        assert result.predict().mean().iloc[0] == pytest.approx(expected, abs=0.03)
        assert result.predict_long_run(later).mean().iloc[0] == pytest.approx(expected, abs=0.06)
        assert "stacked" in result.diagnosis.kinds
        assert not result.diagnosis.ok
    forecast = fit.extend(later).forecast(1, random_seed=1).mean()
    assert forecast.iloc[0] == pytest.approx(expected, abs=0.1)
    assert forecast.index[0] == unmixed.extend(later).forecast(1).mean().index[0]


def test_chains_that_agree_are_not_stacked():
    assert stack_unmixed_chains(sample_regression()).draws.stacking_weights is None


def shift_first_chain(run_index, intercept):
    intercept[0] += 0.6


@pytest.mark.parametrize("backend", BACKEND_OPTIONS)
def test_run_that_cannot_converge_stops_early_and_is_stacked(backend, monkeypatch):
    expected = smx.fit(build_model(), **BACKEND_OPTIONS[backend]).predict().mean()
    runs = record_runs(monkeypatch, backend, shift_first_chain)
    with pytest.warns(smx.ConvergenceWarning, match="Stacked: .*probabilities .*not reliable"):
        fit = smx.fit(build_model(), **BACKEND_OPTIONS[backend])
    assert [run.shape[1] for run in runs] == [1000, 2000]
    assert fit.draws.stacking_weights[0] < 0.125
    # Equal weights would make the mean 21% too large.
    np.testing.assert_allclose(fit.predict().mean(), expected, rtol=0.105)


def test_failure_while_stacking_keeps_the_draws(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(extension, "stack_unmixed_chains", interrupt)
    with pytest.warns(smx.ConvergenceWarning, match="interrupted"):
        fit = smx.fit(build_model(), **BACKEND_OPTIONS["compiled"])
    assert fit.log_likelihood.shape == (4, 1000)


def test_chain_of_zero_density_gets_the_minimum_weight():
    fit = build_unmixed_fit(simulate_two_groups(), [0, 1e200])
    weights = compute_stacking_weights(fit.draws.unit_mixture, fit.draws.unit_y, 2)
    assert weights == pytest.approx([201 / 202, 1 / 202])


def test_stacked_predictions_number_the_components_as_the_summary_does():
    fit = known_mixture.get_fit_at_true_values()  # its second chain has swapped labels
    idata = copy_raw_draws(fit)
    idata[f"sample_stats/{STACKING_WEIGHT}"] = xr.DataArray([0.2, 0.8], dims="chain")
    stacked, rows = smx.Fit(fit.model, idata), {"x": [-1, 2], "g": "a"}
    for method in ("predict", "predict_long_run"):
        actual, expected = (getattr(f, method)(rows).membership() for f in (stacked, fit))
        np.testing.assert_allclose(actual, expected)


def test_exact_loo_accepts_a_stacked_refit(monkeypatch):
    model = build_model()
    fit = smx.fit(model, **BACKEND_OPTIONS["compiled"])
    record_runs(monkeypatch, "compiled", shift_first_chain)
    expected = fit.loo().elpd_i.values[3]
    with pytest.warns(smx.ConvergenceWarning, match="Stacked"):
        actual = smx.SamplingWrapper(fit, draws=None, **BACKEND_OPTIONS["compiled"]).score_left_out(
            3
        )
    assert actual == pytest.approx(expected, abs=0.1)
