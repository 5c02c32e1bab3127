"""The cache key of a kernel: a digest of its module and of every module that it imports."""

import ast
import hashlib
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec, resolve_name
from pathlib import Path


@cache
def compute_source_digest(module_name: str) -> str:
    """Return a digest of a module's source and, transitively, of its imports.

    Only imports from the module's own package and from pymc_smoothmix are followed.
    Numba checks only the file that defines a cached function, not those of its callees.
    """
    sources: dict[str, bytes] = {}
    pending = [module_name]
    while pending:
        if (name := pending.pop()) not in sources:
            sources[name], imports = _read_module(name)
            pending += imports
    return hashlib.sha256(b"".join(sources[name] for name in sorted(sources))).hexdigest()[:12]


@cache
def _read_module(module_name: str) -> tuple[bytes, list[str]]:
    """Return the source of a module, and the imports that the digest follows."""
    spec = find_spec(module_name)
    assert spec
    assert spec.origin
    source = Path(spec.origin).read_bytes()
    packages = {name.partition(".")[0] for name in (module_name, __name__)}
    imports = _list_imports(ast.parse(source), spec.parent or "", packages)
    return source, list(imports)


def _list_imports(tree: ast.Module, parent: str, packages: set[str]) -> Iterator[str]:
    for node in tree.body:
        if isinstance(node, ast.Import):
            yield from (a.name for a in node.names if a.name.partition(".")[0] in packages)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), parent)
            if base.partition(".")[0] in packages:
                for alias in node.names:
                    yield f"{base}.{alias.name}" if _has_submodule(base, alias.name) else base


def _has_submodule(module_name: str, name: str) -> bool:
    spec = find_spec(module_name)
    return bool(spec and spec.submodule_search_locations and find_spec(f"{module_name}.{name}"))
