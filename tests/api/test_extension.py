"""`smx.fit` extends or replaces a run that has not converged, on either backend."""

from collections import Counter

import numpy as np
import pytest
import xarray as xr

import pymc_smoothmix as smx
from pymc_smoothmix.api import extension, sampling
from pymc_smoothmix.inference.mcmc.chain import Chain
from pymc_smoothmix.inference.modes.search import ModeSearch
from tests import known_mixture
from tests.api.sampling_runs import BACKEND_OPTIONS, build_model, get_intercept, record_runs
from tests.cases import make_small_frame

LOG_PREFIX = "Sampling continues"


@pytest.fixture(params=BACKEND_OPTIONS)
def backend(request):
    return request.param


def add_transient_to_first_run(index, intercept):
    intercept[1, :3] += 3 * (index == 0)


def test_run_with_low_ess_is_extended_and_keeps_its_draws(backend, monkeypatch):
    monkeypatch.setattr(sampling, "DEFAULT_DRAWS", 600)
    runs = record_runs(monkeypatch, backend, repeat_count=10)
    options = {"discard_tuned_samples": False} if backend == "pymc" else {}
    fit = smx.fit(build_model(), **BACKEND_OPTIONS[backend] | options)
    assert fit.diagnosis.ok
    assert len(runs) > 1
    np.testing.assert_array_equal(get_intercept(fit), np.hstack(runs))
    for group in (fit.idata.posterior, fit.idata.sample_stats):
        np.testing.assert_array_equal(group["draw"], np.arange(np.hstack(runs).shape[1]))


@pytest.mark.parametrize(
    ("shift_in_sds", "chain_count", "message"), [(1, 4, "more"), (2.5, 1, "to replace them")]
)
def test_extension_does_not_dilute_biased_draws(
    shift_in_sds, chain_count, message, backend, monkeypatch, caplog
):
    """All chains are biased alike, which only later draws reveal; or one is, which R-hat does."""

    def bias_first_run(index, intercept):
        intercept[:chain_count] += (index == 0) * shift_in_sds * intercept.std()

    monkeypatch.setattr(sampling, "DEFAULT_DRAWS", 600)
    runs = record_runs(monkeypatch, backend, bias_first_run, repeat_count=10)
    fit = smx.fit(build_model(), **BACKEND_OPTIONS[backend])
    assert message in next(line for line in caplog.messages if line.startswith(LOG_PREFIX))
    assert fit.diagnosis.ok
    np.testing.assert_array_equal(get_intercept(fit), np.hstack(runs[1:]))


def test_log_reports_the_reason_for_an_extension(monkeypatch, caplog):
    record_runs(monkeypatch, "compiled", add_transient_to_first_run)
    smx.fit(build_model(), **BACKEND_OPTIONS["compiled"])
    assert [line for line in caplog.messages if line.startswith(LOG_PREFIX)] == [
        "Sampling continues after 1,000 draws per chain, because a chain needed a longer warm-up: "
        "drawing 1,000 to replace them."
    ]


@pytest.mark.parametrize("draws", [None, 400])
def test_transient_is_never_kept(draws, backend, monkeypatch):
    runs = record_runs(monkeypatch, backend, add_transient_to_first_run)
    fit = smx.fit(build_model(), draws=draws, **BACKEND_OPTIONS[backend])
    assert fit.diagnosis.ok
    assert [run.shape[1] for run in runs] == [draws or 1000] * 2
    np.testing.assert_array_equal(get_intercept(fit), runs[1])


@pytest.mark.parametrize(("options", "run_count"), [({"tune": 50}, 1), ({}, 4)])
def test_transient_that_cannot_be_discarded_is_reported(options, run_count, backend, monkeypatch):
    runs = record_runs(monkeypatch, backend, lambda _, intercept: intercept[1, :3].fill(5))
    with pytest.warns(smx.ConvergenceWarning, match="transient"):
        smx.fit(build_model(), draws=50, **options, **BACKEND_OPTIONS[backend])
    assert len(runs) == run_count


def test_extension_stops_at_the_draw_limit(backend, monkeypatch):
    monkeypatch.setattr(sampling, "DEFAULT_DRAWS", 50)
    monkeypatch.setattr(sampling, "MAX_DRAWS", 400)
    monkeypatch.setattr(extension, "_ESS_MARGIN", np.inf)  # disables the early stop
    runs = record_runs(monkeypatch, backend, lambda _, intercept: intercept.sort(axis=1))
    with pytest.warns(smx.ConvergenceWarning, match="NOT converged"):
        smx.fit(build_model(), **BACKEND_OPTIONS[backend])
    assert 200 < sum(run.shape[1] for run in runs) <= 400


def test_folds_are_extended_unless_draws_is_given(backend, monkeypatch):
    monkeypatch.setattr(sampling, "DEFAULT_DRAWS", 30)
    folds = smx.cross_validate(build_model(), 2, **BACKEND_OPTIONS[backend]).folds
    assert folds["converged"].all()
    assert (folds["draws"] > 30).all()
    with pytest.warns(smx.ConvergenceWarning, match="fold .*too short"):
        folds = smx.cross_validate(build_model(), 2, draws=60, **BACKEND_OPTIONS[backend]).folds
    assert not folds["converged"].any()
    assert (folds["draws"] == 60).all()


def test_sweep_extends_its_fits(backend, monkeypatch, recwarn):
    monkeypatch.setattr(sampling, "DEFAULT_DRAWS", 30)
    runs = record_runs(monkeypatch, backend)
    options = {
        "components": 1,
        "families": "poisson",
        "folds": 2,
        "sampling": BACKEND_OPTIONS[backend],
    }
    smx.sweep("y ~ x", make_small_frame("poisson", 50), **options)
    assert len(runs) > 2
    assert not recwarn.list


def count_warm_up_work(monkeypatch):
    """Return a counter of the draws of warm-up and of the mode searches, over all chains."""
    counts, tune, search = Counter(), Chain._tune, ModeSearch.run

    def tune_and_count(chain, stop):
        initial_count = chain.draw_count
        tune(chain, stop)
        counts["draws"] += chain.draw_count - initial_count

    def search_and_count(*arguments):
        counts["searches"] += 1
        search(*arguments)

    monkeypatch.setattr(Chain, "_tune", tune_and_count)
    monkeypatch.setattr(ModeSearch, "run", search_and_count)
    return counts


def test_run_with_low_ess_is_resumed_without_warm_up(monkeypatch):
    """The runs together equal one uninterrupted run from the same seed."""
    monkeypatch.setattr(sampling, "DEFAULT_DRAWS", 600)
    counts = count_warm_up_work(monkeypatch)
    runs = record_runs(monkeypatch, "compiled", repeat_count=10)
    fit = smx.fit(build_model(), tune=100, **known_mixture.QUIET_OPTIONS)
    assert len(runs) > 1
    assert counts == {"draws": 4 * 100, "searches": 4}
    draw_count = fit.log_likelihood.sizes["draw"]
    expected = smx.fit(build_model(), draws=draw_count, tune=100, **known_mixture.QUIET_OPTIONS)
    np.testing.assert_array_equal(get_intercept(fit)[:, :600], get_intercept(expected)[:, :600])
    statistics = (result.idata["sample_stats"].to_dataset() for result in (fit, expected))
    xr.testing.assert_equal(*statistics)


def test_run_with_transient_repeats_warm_up(backend, monkeypatch):
    counts = count_warm_up_work(monkeypatch)
    runs = record_runs(monkeypatch, backend, add_transient_to_first_run)
    smx.fit(build_model(), draws=400, **BACKEND_OPTIONS[backend])
    assert len(runs) == 2
    assert counts == {"draws": 2 * 4 * 100, "searches": 2 * 4}
