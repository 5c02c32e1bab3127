"""Files saved by released versions reproduce the results that those versions recorded.

Never regenerate a file in `saved/`: add new ones when the format or its contents change.
"""

import json
import re
from pathlib import Path

import numpy as np
import pymc as pm
import pytest
import xarray as xr

import pymc_smoothmix as smx
from pymc_smoothmix.io.formats.schema import RECORDS
from pymc_smoothmix.model.components import ComponentGroup
from pymc_smoothmix.model.priors import conjugate, dirichlet_process, elicitation, rounding

SAVED_DIRECTORY = Path(__file__).with_name("saved")
RECORDED_RESULTS = json.loads((SAVED_DIRECTORY / "answers.json").read_text())

# Versions before 0.9.0 summarised a constant sigma without its bound, which these fits reach.
FITS_AT_THE_BOUND = {"format_2_two_part_smooth_mixture"}


@pytest.fixture(autouse=True)
def _summarize_as_recorded(request, monkeypatch):
    if hasattr(request.node, "callspec") and request.node.callspec.id in FITS_AT_THE_BOUND:
        monkeypatch.setattr(
            ComponentGroup, "bound_constant_dispersion", lambda _, values, names: values
        )


def compute_log_prior(fit):
    """Return each free variable's log prior density at the first three draws of chain 0."""
    densities = pm.stats.compute_log_prior(
        fit.idata.isel(chain=[0], draw=range(3), missing_dims="ignore"),
        model=fit.model,
        extend_inferencedata=False,
        progressbar=False,
        compile_kwargs={"mode": "FAST_COMPILE"},
    )
    return {name: array.values.reshape(3, -1).sum(axis=1) for name, array in densities.items()}


def assert_recorded_results(fit, expected):
    predictive, summary, log_prior = fit.predict(), fit.summary(), compute_log_prior(fit)
    actual = {
        "mean": predictive.mean(),
        "logpdf": predictive.logpdf(),
        "quantile": predictive.quantile(0.8),
        "summary_mean": summary["mean"],
        "summary_sd": summary["sd"],
    }
    assert log_prior.keys() == expected["log_prior"].keys()
    for name, values in (actual | log_prior).items():
        recorded = (expected | expected["log_prior"])[name]
        np.testing.assert_allclose(values, recorded, rtol=1e-7, atol=1e-9, err_msg=name)


@pytest.mark.parametrize("name", RECORDED_RESULTS)
def test_saved_file_reproduces_recorded_results(name):
    fit = smx.load(SAVED_DIRECTORY / f"{name}.nc")
    assert_recorded_results(fit, RECORDED_RESULTS[name])
    attributes = xr.load_datatree(SAVED_DIRECTORY / f"{name}.nc")["smoothmix"].attrs
    description = attributes["description"]
    if attributes["format"] == 1:
        description = re.sub(r"Priors \((?!published)[a-z ]+\)", "Priors (fixed)", description)
    assert repr(fit.model) == description


@pytest.mark.parametrize("name", [name for name in RECORDED_RESULTS if name.startswith("format_1")])
def test_format_1_file_round_trips_through_current_format(name, tmp_path):
    fit = smx.load(SAVED_DIRECTORY / f"{name}.nc")
    fit.save(tmp_path / "fit.nc")
    loaded = smx.load(tmp_path / "fit.nc")
    assert repr(loaded.model) == repr(fit.model)
    np.testing.assert_allclose(
        loaded.predict().logpdf(), RECORDED_RESULTS[name]["logpdf"], rtol=1e-7
    )


@pytest.mark.parametrize("name", [name for name in RECORDED_RESULTS if "format_1" not in name])
def test_saved_file_does_not_depend_on_the_defaults(name, monkeypatch):
    monkeypatch.setattr(elicitation, "MAX_INFORMATION", 1.5)
    monkeypatch.setattr(elicitation, "_compute_gate_sd", lambda *_: 0.1)
    monkeypatch.setattr(elicitation, "compute_default_inclusion", lambda *_: 0.01)
    monkeypatch.setattr(
        elicitation,
        "estimate_intercept_centers",
        lambda family, *_: np.ones(len(family.parameters)),
    )
    monkeypatch.setattr(conjugate, "estimate_residual_scales", lambda *_: (7.0, 3.0))
    monkeypatch.setattr(dirichlet_process, "estimate_error_moments", lambda *_: (7.0, 3.0))
    monkeypatch.setattr(rounding, "_SD_PER_WIDTH", 0.1)
    assert_recorded_results(smx.load(SAVED_DIRECTORY / f"{name}.nc"), RECORDED_RESULTS[name])


def test_manual_documents_every_key():
    manual = (Path(__file__).parents[2] / "docs" / "file_format.md").read_text()
    for type_name, (_, fields) in RECORDS.items():
        (row,) = [line for line in manual.splitlines() if line.startswith(f"| `{type_name}` |")]
        required_keys = fields.keys() - (
            RECORDS["normal"][1].keys() if type_name == "offset_normal" else set()
        )
        assert all(f"`{key}`" in row for key in required_keys), type_name
