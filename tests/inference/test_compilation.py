"""Compilation in a subprocess, and reuse of the disk cache by a new process."""

import importlib
import subprocess
import sys
from pathlib import Path

import pytest
from numba.core.errors import TypingError

from pymc_smoothmix.inference.mcmc.compilation import link_functions

MODULE_NAME = "smoothmix_compilation_test"
SOURCE = """
from pymc_smoothmix.kernels.jit.native import native
@native
def double(pointer, argument): return 2 * pointer[0][0]
@native
def halve(pointer, argument): return pointer[0][0] / 2
@native
def read_missing_field(pointer, argument): return pointer[0].missing_field
"""

# Prints the name of each function that Numba compiles while these models are sampled.
SAMPLING_SCRIPT = """
from numba.core.event import install_recorder
from tests.cases import build_case_model, sample_fit
from tests.geweke_cases import build_geweke_model

models = build_case_model("beta reference", rows=40), build_geweke_model("markov")
with install_recorder("numba:run_pass") as recorder:
    for model in models:
        sample_fit(model, 5, chains=1, tune=40)
names = {(event.data["module"], event.data["qualname"]) for _, event in recorder.buffer}
for module, name in names:
    if "smoothmix" in module:
        print(module, name)
"""


@pytest.fixture
def module(tmp_path, monkeypatch):
    """Import `SOURCE` with an empty disk cache."""
    (tmp_path / f"{MODULE_NAME}.py").write_text(SOURCE)
    # Notebooks often add a Path to `sys.path`.
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path, tmp_path / "other"])
    yield importlib.import_module(MODULE_NAME)
    del sys.modules[MODULE_NAME]


def link_and_count_cache_hits(module):
    """Return the cache hits of `double` and `halve` in this process, and check their results."""
    functions = [module.double.bind((3.0,)), module.halve.bind((3.0,))]
    link_functions(functions)
    assert [function() for function in functions] == [6, 1.5]
    return [bound.function._dispatcher.stats.cache_hits.total() for bound in functions]


def test_subprocess_compiles_half_of_functions(module):
    assert link_and_count_cache_hits(module) == [0, 1]


def test_no_subprocess_starts_if_functions_are_cached(module, monkeypatch):
    link_and_count_cache_hits(module)
    monkeypatch.delattr(subprocess, "Popen")
    assert link_and_count_cache_hits(importlib.reload(module)) == [1, 1]


def test_functions_compile_locally_without_python_executable(module, monkeypatch):
    monkeypatch.setattr(sys, "executable", "")
    assert link_and_count_cache_hits(module) == [0, 0]


def test_compilation_error_in_subprocess_is_raised_locally(module):
    with pytest.raises(TypingError, match="missing_field"):
        link_functions([module.double.bind((3.0,)), module.read_missing_field.bind((3.0,))])


def test_new_process_loads_every_move_from_cache():
    def list_compiled_functions():
        command, root = [sys.executable, "-c", SAMPLING_SCRIPT], Path(__file__).parents[2]
        return subprocess.check_output(command, cwd=root, text=True).splitlines()

    # The first process fills the cache, unless other tests already have.
    if list_compiled_functions():
        assert list_compiled_functions() == []
