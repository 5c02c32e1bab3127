"""The memory check respects cgroup limits, read here from a mock hierarchy."""

from types import SimpleNamespace

import pytest

from pymc_smoothmix import memory

GB = 10**9
CGROUP_V2_FILES = {
    "job/step/memory.max": "max",
    "job/memory.max": 4 * GB,
    "job/memory.current": 3 * GB,
    "job/memory.stat": f"anon 5\nactive_file {GB // 4}\ninactive_file {3 * GB // 4}",
}
CGROUP_V1_FILES = {
    "memory/memory.limit_in_bytes": 4 * GB,
    "memory/memory.usage_in_bytes": 3 * GB,
    "memory/memory.stat": f"inactive_file 5\ntotal_inactive_file {GB}",
}


@pytest.mark.parametrize(
    ("files", "free_gb"),
    [
        (CGROUP_V2_FILES | {"membership": "0::/job/step"}, 2),
        (CGROUP_V1_FILES | {"membership": "5:cpu:/\n4:memory:/docker/id\n0::/"}, 2),
        (CGROUP_V2_FILES | {"membership": "0::/job", "job/memory.max": 99 * GB}, 16),
        (CGROUP_V2_FILES | {"membership": "0::/other"}, 16),
        ({}, 16),
    ],
    ids=["v2 ancestor", "v1 container", "limit above host", "other cgroup", "no cgroups"],
)
def test_free_memory_is_minimum_of_host_and_cgroup_limits(files, free_gb, tmp_path, monkeypatch):
    for name, content in files.items():
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{content}\n")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(memory, "_MEMBERSHIP_PATH", tmp_path / "membership")
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=16 * GB))
    memory.check_memory(free_gb * GB / 8, "The draws", "")
    with pytest.raises(MemoryError, match=f"{free_gb}.0 GB is free"):
        memory.check_memory(free_gb * GB / 8 + 1, "The draws", "")
