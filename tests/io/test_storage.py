"""A saved fit gives identical results after loading, in this process and in a new one."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr

import pymc_smoothmix as smx
from tests import known_mixture
from tests.cases import (
    GUMBEL,
    add_observation_columns,
    build_case_model,
    make_small_frame,
    sample_fit,
)

FRAME = add_observation_columns(make_small_frame("poisson", 40)).set_axis(
    [f"r{i}" for i in range(40)]
)
FRAME.loc["r3", "w"] = np.nan
SERIES = FRAME.dropna().set_axis(pd.date_range("2020-01-01", periods=39, name="day"))


def fit_spline_model():
    formula = "y ~ bs(x, df=4) + tps(w, knots=2) + g"
    options = {
        "family": "poisson",
        "components": 2,
        "exposure": "t",
        "gate": "~ x",
        "missing": "drop",
    }
    return sample_fit(
        smx.smooth_mixture(formula, FRAME, priors={"mu": {"inclusion": (2, 2)}}, **options),
        20,
        tune=20,
    )


def compute_results(fit, new_data):
    predictive = fit.predict(new_data)
    return np.concatenate(
        [predictive.mean(), predictive.logpdf(), predictive.quantile(0.8), fit.summary()["mean"]]
    )


FIT_BUILDERS = {
    "splines": lambda: (fit_spline_model(), FRAME[5:9]),
    "panel": lambda: (
        fit := sample_fit(build_case_model("weighted panel", rows=24), 10),
        fit.spec.data.frame,
    ),
    "censored": lambda: (
        fit := sample_fit(build_case_model("censored", rows=24), 10),
        fit.spec.data.frame,
    ),
    "series": lambda: (
        sample_fit(smx.markov_mixture("y ~ lag(y) + x", SERIES[:30]), 10).extend(SERIES[30:35]),
        SERIES[35:],
    ),
    "missing steps": lambda: (
        sample_fit(
            smx.markov_mixture("y ~ 1", FRAME.assign(y=FRAME.y.shift()), missing="drop"), 10
        ),
        FRAME[:3],
    ),
    "two-part": lambda: (sample_fit(smx.two_part("y ~ x + g", FRAME), 10), FRAME[5:9]),
    "variational": lambda: (
        smx.fit(
            smx.two_part("y ~ x", make_small_frame("hurdle_lognormal", 150)), method="variational"
        ),
        FRAME[5:9],
    ),
}


@pytest.mark.parametrize("name", FIT_BUILDERS)
def test_loaded_fit_gives_identical_results(name, tmp_path):
    fit, new_data = FIT_BUILDERS[name]()
    fit.save(tmp_path / "fit.nc")
    loaded = smx.load(tmp_path / "fit.nc")
    np.testing.assert_array_equal(compute_results(loaded, new_data), compute_results(fit, new_data))
    pd.testing.assert_series_equal(
        loaded.predict().logpdf(), fit.predict().logpdf(), check_freq=False
    )
    assert (repr(loaded), repr(loaded.model)) == (repr(fit), repr(fit.model))
    if fit.spec.state_count > 1:
        pd.testing.assert_frame_equal(loaded.states(), fit.states(), check_freq=False)
    assert [path.name for path in tmp_path.iterdir()] == ["fit.nc"]


@pytest.mark.slow
def test_fit_loaded_in_new_process_scales_mean_with_exposure(tmp_path):
    (fit := fit_spline_model()).save(tmp_path / "fit.nc")
    row = {"x": [3], "w": [0], "g": ["b"]}
    predict_code = f"smx.load('fit.nc').predict({row | {'t': [3]}})"
    code = f"import pymc_smoothmix as smx; print({predict_code}.mean()[0])"
    process = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, check=True
    )
    assert float(process.stdout) == pytest.approx(
        3 * fit.predict(row | {"t": [1]}).mean()[0], rel=1e-12
    )


def test_load_rejects_calls_outside_allowlist(tmp_path):
    path, marker = tmp_path / "fit.nc", tmp_path / "written.npy"
    fit = sample_fit(smx.smooth_mixture("y ~ np.sqrt(t) + I(x.add(1))", FRAME, family="poisson"), 5)
    fit.save(path)
    with pytest.raises(ValueError, match=r"allow=\['add'\]"):
        smx.load(path)
    pd.testing.assert_frame_equal(smx.load(path, allow="add").summary(), fit.summary())

    tree = xr.load_datatree(path)
    record = json.loads(tree["smoothmix"].attrs["model"])

    def write_arguments(**changes):
        edited = record | {"arguments": record["arguments"] | changes}
        tree["smoothmix"].attrs["model"] = json.dumps(edited)
        tree.to_netcdf(path)

    for change in (
        {"formula": f"y ~ np.save('{marker}', x)"},
        {"row_data": {"offset": f"np.save('{marker}', x)"}},
    ):
        write_arguments(**change)
        with pytest.raises(ValueError, match=r"'np\.save'"):
            smx.load(path, allow="add")
    assert not marker.exists()
    write_arguments(formula="y ~ scale(x * (t == 'a\"b'))")
    with pytest.raises(ValueError, match="not in the allowlist"):
        smx.load(path)


def test_load_requires_custom_family_argument(tmp_path):
    fit = sample_fit(smx.smooth_mixture("y ~ x", FRAME, family=GUMBEL), 5)
    fit.save(tmp_path / "fit.nc")
    with pytest.raises(ValueError, match="again as `family=`"):
        smx.load(tmp_path / "fit.nc")
    with pytest.raises(ValueError, match="does not match the saved family 'Gumbel'"):
        smx.load(
            tmp_path / "fit.nc", family=smx.Family(pm.Moyal, {"mu": "identity", "sigma": "log"})
        )
    pd.testing.assert_frame_equal(
        smx.load(tmp_path / "fit.nc", family=GUMBEL).summary(), fit.summary()
    )


def test_modified_model_and_unsupported_files_raise(tmp_path):
    fit, path = known_mixture.get_fit_at_true_values(), tmp_path / "fit.nc"
    with fit.model.copy() as model:
        pm.Potential("penalty", model["mu_intercept"].sum())
    with pytest.raises(ValueError, match="'penalty' depends"):
        smx.Fit(model, fit.idata).save(path)
    fit.save(path)
    tree = xr.load_datatree(path)
    tree["smoothmix"].attrs["format"] = 99
    for invalid_tree, message in [
        (tree, "Upgrade"),
        (tree.drop_nodes("smoothmix"), "not written by"),
    ]:
        invalid_tree.to_netcdf(path)
        with pytest.raises(ValueError, match=message):
            smx.load(path)


def test_dot_formula_excludes_step_marker_column_after_loading(tmp_path):
    values, days = np.random.default_rng(0).normal(size=(40, 2)), pd.date_range("2020", periods=40)
    frame = pd.DataFrame(values, days, ["y", "x"])
    frame.iloc[-1] = np.nan
    model = smx.markov_mixture("y ~ .", frame, missing="drop")
    fit = sample_fit(model, 20)
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(smx.load(tmp_path / "fit.nc").summary(), fit.summary())
