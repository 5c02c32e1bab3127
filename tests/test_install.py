"""The README example runs in clean installs outside the checkout. A git URL installs HEAD."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.test_examples import ROOT, extract_python_code

pytestmark = pytest.mark.slow

UV = os.environ.get("UV", "uv")  # `uv run` sets this variable.
DEPENDENCIES = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
SECOND_RUN_PROGRAM = """
from importlib import metadata, resources
import pymc_smoothmix as smx
assert resources.files(smx).joinpath("py.typed").is_file()
for name in smx.datasets.__all__:
    assert len(getattr(smx.datasets, name)()) > 100
model = smx.smooth_mixture("children ~ age", smx.datasets.food_share())
smx.fit(model, progressbar=False)
print(smx.__file__, metadata.version("pymc"))
"""


def run_command(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("dist")
    run_command(UV, "build", "--wheel", "--out-dir", output_directory, ROOT)
    return {"wheel": next(output_directory.glob("*.whl")), "git": f"git+{ROOT.as_uri()}"}


@pytest.mark.parametrize(
    ("installer", "source", "versions", "is_writable"),
    [
        ("pip", "wheel", "newest", True),
        ("pip", "git", "newest", False),
        ("uv", "wheel", "oldest", False),
        ("uv", "git", "newest", True),
    ],
)
def test_readme_example_runs_after_clean_install(
    installer, source, versions, is_writable, sources, tmp_path
):
    venv = tmp_path / "venv"
    python = [venv / "bin" / "python"]
    run_command(sys.executable, "-m", "venv", venv)
    if installer == "pip":
        run_command(*python, "-m", "pip", "install", "--no-compile", sources[source])
    else:
        resolution_options = (
            ["--resolution", "lowest-direct", *DEPENDENCIES] if versions == "oldest" else []
        )
        run_command(
            UV,
            "pip",
            "install",
            "--python",
            *python,
            sources[source],
            *resolution_options,
            cwd=tmp_path,
        )
    (package,) = venv.glob("lib/*/site-packages/pymc_smoothmix")
    if not is_writable:
        for directory, *_ in package.walk():
            directory.chmod(0o555)
        if os.geteuid() == 0:  # Root ignores permissions unless it drops CAP_DAC_OVERRIDE.
            python = ["setpriv", "--bounding-set=-dac_override", *python]

    cache_variables = {
        "XDG_CACHE_HOME": str(tmp_path),
        "PYTENSOR_FLAGS": f"base_compiledir={tmp_path}",
    }
    inherited_variables = {
        name: value
        for name, value in os.environ.items()
        if name not in ("PYTHONPATH", "NUMBA_CACHE_DIR")
    }
    options = {"cwd": tmp_path, "env": inherited_variables | cache_variables}
    first_run, second_run = (
        run_command(*python, "-c", code, **options)
        for code in (extract_python_code("README.md"), SECOND_RUN_PROGRAM)
    )
    print(second_run.stdout)
    assert "Compiling" in first_run.stderr
    assert "Compiling" not in second_run.stderr
    assert Path(second_run.stdout.split()[0]).parent == package
    assert any(package.rglob("*.nbi")) == is_writable
    if versions == "oldest":
        installed_version = second_run.stdout.split()[1].removesuffix(".0")
        assert any(
            requirement.startswith(f"pymc>={installed_version},") for requirement in DEPENDENCIES
        )
