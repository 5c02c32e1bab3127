"""The bundled data sets load completely."""

import re
import tomllib
from importlib.resources import files
from pathlib import Path

import pytest

from pymc_smoothmix import datasets

CASES = {
    "doctor_visits": ((2227, 13), "numvisit", 30),
    "earnings": ((28155, 7), "wage", 354.94),
    "food_share": ((1519, 10), "wfood", 0.4272),
    "medical_spending": ((5574, 15), "med", 62.07547),
    "motorcycle": ((133, 2), "accel", 0.0),
    "sp500": ((2780, 1), "ret", -0.2588908120090494),
}


@pytest.mark.parametrize("name", datasets.__all__)
def test_dataset_has_expected_shape_and_no_missing_values(name):
    shape, response, first_value = CASES[name]
    data = getattr(datasets, name)()
    assert data.shape == shape
    assert data[response].iloc[0] == pytest.approx(first_value)
    assert data.notna().all(axis=None)


def test_package_contains_only_listed_csv_files():
    shipped = {file.name for file in files(datasets).iterdir() if file.name.endswith(".csv")}
    assert shipped == {f"{name}.csv" for name in CASES}


@pytest.mark.parametrize("name", datasets.__all__)
def test_dataset_licence_is_shipped_and_declared_in_metadata(name):
    notice = (files(datasets) / "NOTICE.md").read_text(encoding="utf-8")
    (row,) = (line for line in notice.splitlines() if line.startswith(f"| `{name}.csv` |"))
    expression = row.split("|")[3].strip()
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert expression in [term.strip("()") for term in project["license"].split(" AND ")]
    for version in re.findall(r"GPL-(\d)\.0", expression):
        assert f"Version {version}," in (files(datasets) / f"GPL-{version}.0.txt").read_text()
