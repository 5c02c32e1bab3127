"""A damaged or unwritable cache costs a compilation, and never raises."""

import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from pymc_smoothmix.families.codegen import generated_modules

NAME = "smoothmix_caching_test"
SOURCE = """
from pymc_smoothmix.kernels.jit.caching import cached_cfunc, cached_njit
@cached_njit()
def double(x): return 2 * x
@cached_cfunc("float64(float64)")
def halve(x): return x / 2
"""


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    config = SimpleNamespace(compiledir=tmp_path)
    monkeypatch.setattr(generated_modules, "pytensor", SimpleNamespace(config=config))
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "smoothmix" / "user"))
    return tmp_path / "smoothmix"


def count_cache_hits():
    """Import `SOURCE` as a new process would, and check both functions."""
    module = generated_modules.import_source(NAME, SOURCE)
    try:
        assert module.double(module.halve.ctypes(3.0)) == 3
    finally:
        del sys.modules[NAME]
    return len(module.double.stats.cache_hits) + module.halve.cache_hits


@pytest.mark.parametrize("suffix", ["py", "nbi", "nbc"])
@pytest.mark.parametrize("damage", ["empty", "truncated", "zeroed"])
def test_damaged_file_is_rewritten(suffix, damage, cache_directory):
    assert count_cache_hits() == 0
    paths = list(cache_directory.rglob(f"*.{suffix}"))
    assert paths
    for path in paths:
        content = path.read_bytes()
        damaged = {"empty": b"", "truncated": content[:50], "zeroed": bytes(len(content))}
        path.write_bytes(damaged[damage])
    count_cache_hits()
    assert (cache_directory / f"{NAME}.py").read_text() == SOURCE
    assert count_cache_hits() == 2


# A file in a directory's position, or the reverse, blocks even root, unlike permissions.
@pytest.mark.skipif(sys.platform != "linux", reason="XDG_CACHE_HOME applies only on Linux")
@pytest.mark.parametrize("blocked_paths", [["."], ["__pycache__", "user"], [f"{NAME}.py/file"]])
def test_compiles_without_cache_if_paths_are_unusable(blocked_paths, cache_directory):
    for name in blocked_paths:
        (path := Path(cache_directory, name)).parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    assert count_cache_hits() == 0


def test_failed_cache_write_is_ignored(cache_directory):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(SOURCE), limits[1]))
    try:
        hit_count = count_cache_hits()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [hit_count, count_cache_hits(), count_cache_hits()] == [0, 0, 2]
