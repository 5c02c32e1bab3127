"""A kernel's cache key changes with the source of any module that it imports from its package."""

import sys

import pytest

from pymc_smoothmix.kernels.jit import source_digest
from pymc_smoothmix.kernels.jit.decorators import add_cache_key

PACKAGE = "smoothmix_digest_test"
SOURCES = {
    "__init__.py": "",
    "callee.py": "VALUE = 1\n",
    "unrelated.py": "",
    "moves/__init__.py": "",
    "moves/intermediate.py": "from ..callee import VALUE\n",
    "moves/cyclic.py": "from . import intermediate, kernel\n",
}


@pytest.fixture
def package_directory(tmp_path, monkeypatch):
    (tmp_path / PACKAGE / "moves").mkdir(parents=True)
    for name, source in SOURCES.items():
        (tmp_path / PACKAGE / name).write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path / PACKAGE
    for name in [name for name in sys.modules if name.startswith(PACKAGE)]:
        del sys.modules[name]


def compute_cache_key():
    """Return the key that a new process would give a function in `moves/kernel.py`."""

    def kernel():
        pass

    source_digest.compute_source_digest.cache_clear()
    source_digest._read_module.cache_clear()
    kernel.__module__ = f"{PACKAGE}.moves.kernel"
    return add_cache_key(kernel).__qualname__


@pytest.mark.parametrize(
    "statement",
    [
        f"import {PACKAGE}.callee",
        f"from {PACKAGE} import callee",
        f"from {PACKAGE}.callee import VALUE",
        "from .. import callee",
        "from ..callee import VALUE as OTHER",
        f"from {PACKAGE}.moves.intermediate import VALUE",
        "from . import intermediate",
        "from . import cyclic",
    ],
)
def test_cache_key_depends_only_on_module_and_its_imports(statement, package_directory):
    (package_directory / "moves/kernel.py").write_text(f"import numpy\n{statement}\n")
    keys = [compute_cache_key()]
    for name in ("unrelated.py", "callee.py", "moves/kernel.py"):
        path = package_directory / name
        path.write_text(path.read_text() + "VALUE = 2\n")
        keys.append(compute_cache_key())
    assert keys[0] == keys[1]
    assert len(set(keys[1:])) == 3


def test_digest_of_external_kernel_follows_imports_from_pymc_smoothmix(package_directory):
    imported = "pymc_smoothmix.kernels.jit.native"
    (package_directory / "external.py").write_text(f"import numpy\nimport {imported}\n")
    assert source_digest._read_module(f"{PACKAGE}.external")[1] == [imported]
