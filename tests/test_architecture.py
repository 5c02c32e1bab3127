"""Structural limits of the package, beyond the layers that `lint-imports` checks."""

from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

import pymc_smoothmix

MAX_MODULES_PER_DIRECTORY = 16  # besides `__init__.py`


def test_modules_have_no_import_cycle():
    """The graph includes imports inside functions and under TYPE_CHECKING."""
    graph = grimp.build_graph("pymc_smoothmix", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert any(imports.values())
    TopologicalSorter(imports).prepare()  # raises a CycleError that lists the cycle


def test_no_directory_exceeds_module_limit():
    paths = Path(pymc_smoothmix.__file__).parent.rglob("*.py")
    counts = Counter(path.parent for path in paths if path.name != "__init__.py")
    assert {path: n for path, n in counts.items() if n > MAX_MODULES_PER_DIRECTORY} == {}
