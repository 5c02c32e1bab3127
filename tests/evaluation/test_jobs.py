"""Folds, sweeps and replications are reproducible on every executor and isolate job failures."""

import itertools
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import pymc_smoothmix as smx
from tests.api.sampling_runs import interrupt_at
from tests.cases import make_small_frame

pytestmark = pytest.mark.filterwarnings("ignore:The fit of fold", "ignore:A fit of")

FRAME = make_small_frame("poisson", 60)
SHORT_RUN_OPTIONS = {"draws": 50, "chains": 2, "random_seed": 1, "progressbar": False}
QUIET_OPTIONS = {"random_seed": 1, "progressbar": False}


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as local_cluster, Client(local_cluster) as client:
        yield client


@pytest.fixture(params=["processes", pytest.param("dask", marks=pytest.mark.slow)])
def execution_options(request):
    if request.param == "dask":
        return {"executor": request.getfixturevalue("cluster").get_executor(pure=False)}
    return {"cores": 2}


def test_parallel_fold_scores_match_serial_scores(execution_options):
    model = smx.smooth_mixture("y ~ x", FRAME, family="poisson")
    serial, parallel = (
        smx.cross_validate(model, 3, **SHORT_RUN_OPTIONS, **options)
        for options in ({"cores": 1}, execution_options)
    )
    pd.testing.assert_series_equal(serial.pointwise, parallel.pointwise, check_exact=True)


def test_jobs_of_killed_worker_are_retried(execution_options, tmp_path):
    def run_experiment(rng):
        value = rng.random()
        if not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os._exit(1)
        return {"value": value}

    table = smx.replicate(run_experiment, 6, **QUIET_OPTIONS, **execution_options)
    assert (tmp_path / "killed").exists()
    pd.testing.assert_frame_equal(table, smx.replicate(run_experiment, 6, cores=1, **QUIET_OPTIONS))


def test_failed_replication_is_reported_in_error_column(execution_options):
    def run_experiment(rng):
        return {"inverse": 1 / int(rng.integers(3))}

    with pytest.warns(UserWarning, match="failed"):
        table = smx.replicate(run_experiment, 12, **QUIET_OPTIONS, **execution_options)
    assert 0 < table.error.count() == table.inverse.isna().sum() < 12
    assert table.error.dropna().str.contains("ZeroDivisionError").all()


def test_sweep_reports_failed_fit_in_table(execution_options):
    def fail_if_model_has_gate(trace, draw):
        if "gate_intercept" in draw.point:
            raise OSError("the disk is full")

    sweep = partial(smx.sweep, "y ~ x", FRAME, families=["poisson"], folds=2)
    sampling = SHORT_RUN_OPTIONS | {"callback": fail_if_model_has_gate}
    table = sweep(components=[1, 2], sampling=sampling | execution_options)
    expected = sweep(components=[1], sampling=sampling | {"cores": 1})
    assert table.iloc[0, 0] == expected.iloc[0, 0]
    assert table.iloc[0, 1] == "failed: OSError: the disk is full"


def test_failed_fold_scores_nan_and_is_rejected_by_compare():
    call_count = itertools.count()

    def fail_once(trace, draw):
        if next(call_count) == 0:
            raise ZeroDivisionError

    model = smx.smooth_mixture("y ~ x", FRAME, family="poisson")
    cv = smx.cross_validate(model, 3, cores=1, callback=fail_once, **SHORT_RUN_OPTIONS)
    assert np.isnan([cv.elpd, cv.lps_joint, cv.crps]).all()
    assert cv.pointwise.notna().sum() == 40
    with pytest.raises(ValueError, match="ZeroDivisionError"):
        smx.compare({"cv": cv, "flat": np.zeros(60)})


def test_keyboard_interrupt_aborts_cross_validation():
    model = smx.smooth_mixture("y ~ x", FRAME, family="poisson")
    with pytest.raises(KeyboardInterrupt):
        smx.cross_validate(model, cores=1, callback=interrupt_at(1, 120), **SHORT_RUN_OPTIONS)


@pytest.mark.parametrize("inner_executor_type", [nullcontext, ThreadPoolExecutor])
def test_nested_jobs_match_serial_results(inner_executor_type):
    def run_experiment(rng):
        with inner_executor_type() as executor:
            options = {"executor": executor, "random_seed": rng, "progressbar": False}
            return smx.replicate(lambda rng: {"value": rng.random()}, 2, **options).sum()

    with ThreadPoolExecutor(2) as threads:
        table = smx.replicate(run_experiment, 3, executor=threads, **QUIET_OPTIONS)
    pd.testing.assert_frame_equal(table, smx.replicate(run_experiment, 3, cores=1, **QUIET_OPTIONS))
