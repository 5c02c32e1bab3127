"""The start method of worker processes, and scripts without a main guard."""

import multiprocessing
import subprocess
import sys

import pytest

import pymc_smoothmix as smx
from pymc_smoothmix.api.processes import get_worker_context
from tests.api.sampling_runs import BACKEND_OPTIONS

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")

UNGUARDED_SCRIPT = """
import pymc as pm
import pymc_smoothmix as smx
print("started", flush=True)
options = {"cores": 2, "random_seed": 1, "progressbar": False}
model = smx.smooth_mixture("y ~ 1", {"y": [0, 1, 1, 2, 5]}, family="poisson")
pm.sample(10, tune=10, model=model, cores=1, quiet=True)  # Sets the default start method.
for pymc_options in ({}, {"discard_tuned_samples": True}):
    fit = smx.fit(model, draws=10, tune=10, **options, **pymc_options)
    print(fit.idata.posterior.sizes["chain"], flush=True)
print(smx.replicate(lambda rng: {"one": 1}, 3, **options)["one"].sum())
"""
SPAWN_SCRIPT = """
import multiprocessing
import pymc_smoothmix as smx
multiprocessing.set_start_method("spawn")
print("started", flush=True)
model = smx.smooth_mixture("y ~ 1", {"y": [0, 1, 1, 2, 5]}, family="poisson")
print(smx.fit(model, cores=2, random_seed=1, progressbar=False).idata.posterior.sizes["chain"])
"""
IMPORT_SCRIPT = """
import multiprocessing, multiprocessing.forkserver
multiprocessing.set_forkserver_preload(["json"])
import pymc_smoothmix
print(multiprocessing.get_start_method(allow_none=True))
print(*multiprocessing.forkserver._forkserver._preload_modules)
"""


def run_python(*arguments):
    """Run Python in a subprocess, and return the words of its stdout."""
    result = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def test_script_without_main_guard_runs_once(tmp_path):
    (script := tmp_path / "analysis.py").write_text(UNGUARDED_SCRIPT)
    assert run_python(script) == ["started", "4", "4", "3"]


def test_fit_needs_no_main_guard_under_spawn(tmp_path):
    (script := tmp_path / "analysis.py").write_text(SPAWN_SCRIPT)
    assert run_python(script) == ["started", "4"]


def test_import_leaves_multiprocessing_unchanged():
    assert run_python("-c", IMPORT_SCRIPT) == ["None", "json"]


@pytest.fixture
def _restore_start_method():
    method = multiprocessing.get_start_method(allow_none=True)
    yield
    multiprocessing.set_start_method(method, force=True)


@pytest.mark.usefixtures("_restore_start_method")
@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_chosen_start_method_is_used(method, tmp_path, monkeypatch):
    (script := tmp_path / "analysis.py").write_text('if __name__ == "__main__": pass')
    monkeypatch.setattr(sys.modules["__main__"], "__file__", str(script), raising=False)
    multiprocessing.set_start_method(method, force=True)
    assert get_worker_context().get_start_method() == method


@pytest.mark.usefixtures("_restore_start_method")
@pytest.mark.filterwarnings("ignore::pymc_smoothmix.ConvergenceWarning")
@pytest.mark.parametrize("backend", BACKEND_OPTIONS)
def test_fit_and_cross_validation_leave_start_method_unset(backend):
    multiprocessing.set_start_method(None, force=True)
    model = smx.smooth_mixture("y ~ 1", {"y": [0, 1, 1, 2, 5, 3]}, family="poisson")
    options = BACKEND_OPTIONS[backend] | {"draws": 10, "tune": 10, "chains": 1}
    smx.fit(model, **options)
    smx.cross_validate(model, 2, **options)
    assert multiprocessing.get_start_method(allow_none=True) is None
