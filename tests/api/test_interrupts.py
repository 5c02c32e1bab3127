"""An interrupt or an exception stops all chains of `smx.fit`."""

import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import pymc_smoothmix as smx
from pymc_smoothmix.api import sampling
from pymc_smoothmix.inference.mcmc.chain import Chain, ChainInterrupted
from pymc_smoothmix.inference.modes.search import ModeSearch
from pymc_smoothmix.inference.steps.newton_selection import NewtonSelection
from tests import known_mixture
from tests.api.sampling_runs import (
    PYMC_OPTIONS,
    build_model,
    interrupt_at,
)

TIMEOUT = 60  # seconds

# It prints "ready" when each chain's attribute `sys.argv[2]` exceeds 100.
LONG_FIT_SCRIPT = """
import signal, sys, threading, time, warnings
import pymc_smoothmix as smx
from pymc_smoothmix.inference.mcmc.chain import Chain

def report_progress():
    while len(chains) < 2 or min(getattr(chain, sys.argv[2]) for chain in chains) <= 100:
        time.sleep(0.001)
    print("ready", flush=True)

signal.signal(signal.SIGINT, signal.default_int_handler)
chains, run = [], Chain.run
Chain.run = lambda chain: (chains.append(chain), run(chain))
threading.Thread(target=report_progress, daemon=True).start()
model = smx.smooth_mixture("y ~ 1", {"y": [0, 1, 1, 2, 5] * 40}, family="poisson")
options = {"chains": 2, "cores": 2, "random_seed": 1, "progressbar": False}
fit = smx.fit(model, draws=2_000_000, tune=int(sys.argv[1]), **options)
print(*fit.log_likelihood.shape, float(fit.idata.posterior["mu_intercept"].mean()))
"""


@pytest.fixture(autouse=True)
def _handle_sigint():
    """A shell's background job inherits an ignored SIGINT."""
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, handler)


def wait_until(predicate):
    deadline = time.monotonic() + TIMEOUT
    while not predicate():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def wait_for_stop_request(chain):
    with pytest.raises(ChainInterrupted):
        wait_until(chain._check_interrupt)


def have_chain_threads_ended():
    return not any(thread.name.startswith("pymc_smoothmix") for thread in threading.enumerate())


@pytest.mark.parametrize(
    ("step_count", "expected_shape"),
    [(130, (1, 30)), (145, (1, 35)), (300, (2, 35)), (560, (4, 35)), (700, (4, 35))],
)
def test_interrupt_stops_pymc_chains_and_returns_the_draws(step_count, expected_shape, monkeypatch):
    """Each chain of the first run takes 100 + 35 steps; the last two cases are in the second."""
    calls, step = [], NewtonSelection.step

    def step_or_interrupt(self, point):
        calls.append(1)
        if len(calls) == step_count + 1:
            signal.raise_signal(signal.SIGINT)
        return step(self, point)

    monkeypatch.setattr(sampling, "DEFAULT_DRAWS", 35)
    monkeypatch.setattr(NewtonSelection, "step", step_or_interrupt)
    with pytest.warns(smx.ConvergenceWarning) as warnings:
        fit = smx.fit(build_model(), tune=100, **PYMC_OPTIONS)
    assert "was interrupted" in str(warnings[0].message)
    assert len(calls) == step_count + 1
    assert fit.log_likelihood.shape == expected_shape


@pytest.mark.parametrize(
    ("run_index", "draw_count", "expected_shape"),
    [(0, 30, (1, 30)), (1, 0, (1, 35)), (2, 1, (2, 35)), (3, 30, (4, 30)), (5, 30, (4, 35))],
)
def test_interrupt_stops_compiled_chains_and_returns_the_draws(
    run_index, draw_count, expected_shape, monkeypatch
):
    """Call `run_index` of `Chain.run` ends after `draw_count` draws; from 4 on it extends a run."""
    chains, run = [], Chain.run

    def run_or_interrupt(chain):
        chains.append(chain)
        if len(chains) != run_index + 1:
            return run(chain)
        chain.trace = chain.trace[:draw_count]
        run(chain)
        signal.raise_signal(signal.SIGINT)
        return wait_for_stop_request(chain)

    monkeypatch.setattr(sampling, "DEFAULT_DRAWS", 35)
    monkeypatch.setattr(Chain, "run", run_or_interrupt)
    with pytest.warns(smx.ConvergenceWarning) as warnings:
        fit = smx.fit(build_model(), tune=100, **known_mixture.QUIET_OPTIONS)
    assert "was interrupted" in str(warnings[0].message)
    assert fit.log_likelihood.shape == expected_shape
    assert np.isfinite(fit.log_likelihood).all()
    wait_until(have_chain_threads_ended)


def interrupt_long_fit(tune_count, attribute_name):
    """Send SIGINT to `LONG_FIT_SCRIPT`, and return its exit code, stdout and stderr."""
    command = [sys.executable, "-c", LONG_FIT_SCRIPT, str(tune_count), attribute_name]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **streams) as process:
        try:
            assert process.stdout.readline() == "ready\n", process.stderr.read()
            process.send_signal(signal.SIGINT)
            stdout, stderr = process.communicate(timeout=TIMEOUT)
        finally:
            process.kill()
    return process.returncode, stdout, stderr


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send SIGINT to a process")
def test_sigint_during_sampling_returns_the_draws():
    exit_code, stdout, stderr = interrupt_long_fit(100, "recorded_count")
    assert exit_code == 0, stderr
    assert "Sampling was interrupted" in stderr
    chain_count, draw_count, intercept = map(float, stdout.split())
    assert chain_count in (1, 2)  # 1 if that chain has over twice the draws of the other
    assert 100 < draw_count < 2_000_000
    assert intercept == pytest.approx(np.log(1.8), abs=0.03)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send SIGINT to a process")
def test_sigint_during_warm_up_raises():
    exit_code, stdout, stderr = interrupt_long_fit(10**9, "draw_count")
    assert (exit_code, stdout) == (-signal.SIGINT, "")
    assert stderr.endswith("KeyboardInterrupt\n")


@pytest.mark.parametrize("cores", [1, 2])
def test_exception_in_a_chain_propagates_and_stops_the_others(cores, monkeypatch):
    call_indices, search = iter(range(4)), ModeSearch.run

    def search_or_raise(*arguments):
        if next(call_indices) == cores - 1:
            raise FloatingPointError("planted error")
        search(*arguments)

    monkeypatch.setattr(ModeSearch, "run", search_or_raise)
    with pytest.raises(FloatingPointError, match="planted error"):
        smx.fit(build_model(), tune=10**9, **known_mixture.QUIET_OPTIONS | {"cores": cores})
    wait_until(have_chain_threads_ended)


def test_exception_during_extension_returns_the_first_run(monkeypatch):
    chains, run = [], Chain.run

    def run_or_raise(chain):
        chains.append(chain)
        if len(chains) > 4:
            raise FloatingPointError("planted error")
        run(chain)

    monkeypatch.setattr(sampling, "DEFAULT_DRAWS", 35)
    monkeypatch.setattr(Chain, "run", run_or_raise)
    with pytest.warns(smx.ConvergenceWarning) as warnings:
        fit = smx.fit(build_model(), **known_mixture.QUIET_OPTIONS)
    assert "raised FloatingPointError('planted error')" in str(warnings[0].message)
    assert fit.log_likelihood.shape == (4, 35)


def test_interrupt_before_any_draw_propagates():
    with pytest.raises(KeyboardInterrupt):
        smx.fit(build_model(), callback=interrupt_at(0, 10), **known_mixture.QUIET_OPTIONS)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"method": "nuts"}, {"cores": 2}])
def test_interrupt_stops_other_samplers(options):
    options = (
        known_mixture.QUIET_OPTIONS
        | {"draws": 200, "tune": 100, "callback": interrupt_at(1, 250)}
        | options
    )
    with pytest.warns(smx.ConvergenceWarning) as warnings:
        fit = smx.fit(build_model(), **options)
    assert any("was interrupted" in str(warning.message) for warning in warnings)
    assert fit.log_likelihood.sizes["chain"] < 4
