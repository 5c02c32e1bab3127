"""`smx.fit`: its options, its choice of backend, and the agreement of the two backends."""

import re

import numpy as np
import pymc as pm
import pytest
import xarray as xr

import pymc_smoothmix as smx
from pymc_smoothmix.api import sampling
from pymc_smoothmix.inference.mcmc.chain import Chain
from tests import known_mixture
from tests.api.sampling_runs import (
    BACKEND_OPTIONS,
    PYMC_OPTIONS,
    build_model,
    get_intercept,
    interrupt_at,
    record_runs,
)
from tests.cases import make_small_frame
from tests.geweke_cases import build_geweke_model

pytestmark = pytest.mark.filterwarnings("ignore::pymc_smoothmix.ConvergenceWarning")


def build_two_part_model():
    frame = make_small_frame("lognormal", 60)
    return smx.two_part("y ~ x", frame.assign(y=frame["y"].where(frame.index % 3 > 0, 0.0)))


MODEL_BUILDERS = {
    "newton_selection regression": build_model,
    "newton_selection mixture": lambda: build_model(components=2),
    "conjugate_gibbs mixture": lambda: build_geweke_model("normal"),
    "conjugate_gibbs markov": lambda: build_geweke_model("markov"),
    "two_part_gibbs": build_two_part_model,
}


def describe_groups(idata):
    """Return the dims, shape and dtype of every variable and coordinate, by group."""
    return {
        name: {key: (v.dims, v.shape, v.dtype) for key, v in group.variables.items()}
        for name, group in idata.children.items()
    }


@pytest.mark.parametrize("case", MODEL_BUILDERS)
def test_compiled_chains_return_the_data_tree_of_pm_sample(case, monkeypatch):
    model, options = MODEL_BUILDERS[case](), {"draws": 10, "tune": 10, "chains": 2}
    options |= known_mixture.QUIET_OPTIONS
    expected = pm.sample(model=model, compute_convergence_checks=False, **options)
    monkeypatch.delattr(pm, "sample")
    actual = smx.fit(model, **options).draws.raw_idata
    assert describe_groups(actual) == describe_groups(expected)
    for name in expected.children:
        # `assert_equal` compares the coordinates' labels, and the values of the model's data.
        datasets = (tree[name].to_dataset() for tree in (actual, expected))
        xr.testing.assert_equal(
            *(d.coords.to_dataset() if "draw" in d.dims else d for d in datasets)
        )
    for name in ("posterior", "sample_stats"):
        assert actual[name].attrs.keys() >= expected[name].attrs.keys()
        for key in ("tuning_steps", "inference_library", "inference_library_version"):
            assert actual[name].attrs[key] == expected[name].attrs[key]


@pytest.mark.parametrize(
    ("case", "backend"),
    [*((case, "compiled") for case in MODEL_BUILDERS), ("newton_selection mixture", "pymc")],
)
def test_draws_do_not_depend_on_cores(case, backend):
    model, options = MODEL_BUILDERS[case](), BACKEND_OPTIONS[backend] | {"draws": 50, "tune": 50}
    expected, *others = (smx.fit(model, **options | {"cores": n}).idata for n in (1, 2, 5))
    for idata in others:
        for name in ("posterior", "sample_stats"):
            xr.testing.assert_equal(idata[name].to_dataset(), expected[name].to_dataset())


def test_extended_draws_do_not_depend_on_cores(monkeypatch):
    monkeypatch.setattr(sampling, "DEFAULT_DRAWS", 30)
    fits = [smx.fit(build_model(), **known_mixture.QUIET_OPTIONS | {"cores": n}) for n in (1, 4)]
    assert fits[0].log_likelihood.sizes["draw"] > 30
    xr.testing.assert_equal(*(fit.coefficients for fit in fits))


@pytest.mark.parametrize(
    ("edit_model", "options", "expected_backend"),
    [
        (None, {"quiet": True, "newton_selection": {"scheme": "summed_out"}}, "compiled"),
        (None, {"initvals": {"mu_intercept": [0.5]}}, "pymc"),
        (lambda model: pm.Normal("unrelated"), {}, "pymc"),
        (lambda model: pm.Deterministic("doubled", 2 * model["mu_intercept"]), {}, "pymc"),
        (lambda model: model.set_initval(model["mu_intercept"], np.array([0.5])), {}, "pymc"),
    ],
    ids=["step options", "initvals", "free variable", "deterministic", "model initval"],
)
def test_backend_depends_on_the_model_and_options(
    edit_model, options, expected_backend, monkeypatch
):
    with build_model() as model:
        if edit_model:
            edit_model(model)
    runs = record_runs(monkeypatch, expected_backend)
    fit = smx.fit(model, draws=10, tune=10, chains=1, **options, **known_mixture.QUIET_OPTIONS)
    assert len(runs) == 1
    assert {v.name for v in (*model.free_RVs, *model.deterministics)} <= {*fit.idata.posterior}


@pytest.mark.parametrize("backend", BACKEND_OPTIONS)
@pytest.mark.parametrize(("tune", "cores"), [(0, 1), (1e1, 1.0), (np.int64(1), np.int64(1))])
def test_tune_and_cores_accept_any_integral_number(tune, cores, backend):
    options = BACKEND_OPTIONS[backend] | {"tune": tune, "cores": cores}
    posterior = smx.fit(build_model(), draws=10, **options).idata["posterior"]
    assert (posterior.sizes["draw"], posterior.attrs["tuning_steps"]) == (10, tune)


@pytest.mark.parametrize("backend", BACKEND_OPTIONS)
@pytest.mark.parametrize(
    ("options", "is_shown"),
    [
        ({"progressbar": True}, True),
        ({"progressbar": "combined"}, True),
        ({"progressbar": "split+stats"}, True),
        ({"progressbar": False}, False),
        ({"progressbar": np.False_}, False),
        ({"progressbar": "combined", "quiet": True}, False),
    ],
)
def test_progress_bar_follows_the_options(options, is_shown, backend, monkeypatch, capsys):
    runs = record_runs(monkeypatch, backend)
    smx.fit(build_model(), draws=10, tune=10, **BACKEND_OPTIONS[backend] | options)
    assert len(runs) == 1
    assert bool(capsys.readouterr().out.strip()) == is_shown


def test_progress_bar_shows_the_phase_and_the_ess_so_far(monkeypatch, capsys):
    phases, tune = [], Chain._tune

    def tune_and_record(chain, stop):
        for count in (1, stop):
            phases.append(chain.phase_name)
            tune(chain, count)
        phases.append(chain.phase_name)

    monkeypatch.setattr(Chain, "_tune", tune_and_record)
    monkeypatch.setattr(sampling, "DEFAULT_DRAWS", 50)
    monkeypatch.setenv("COLUMNS", "120")
    smx.fit(build_model(), **known_mixture.QUIET_OPTIONS | {"progressbar": True})
    assert phases[:3] == ["mode search", "warm-up", "sampling"]
    assert re.search(r"4 chain\(s\): done .*ESS so far: \d+ of 400", capsys.readouterr().out)


@pytest.mark.parametrize("backend", BACKEND_OPTIONS)
@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("tune", value) for value in (-1, 2.5, "100", np.nan, np.inf)),
        *(("cores", value) for value in (0, -1, 1.5, "2")),
        *(("progressbar", value) for value in ("False", "none", "", None)),
    ],
)
def test_invalid_tune_cores_or_progressbar_raises_before_sampling(
    name, value, backend, monkeypatch
):
    runs = record_runs(monkeypatch, backend)
    with pytest.raises(ValueError, match=f"`{name}` must be .*not {value!r}"):
        smx.fit(build_model(), draws=10, **BACKEND_OPTIONS[backend] | {name: value})
    assert not runs


@pytest.mark.parametrize("callback", [None, interrupt_at(2, 15)], ids=["whole", "interrupted"])
def test_trace_backend_holds_the_draws_of_the_fit(callback, monkeypatch, tmp_path):
    zarr = pytest.importorskip("zarr")
    from pymc.backends.zarr import ZarrTrace

    monkeypatch.setattr(sampling, "DEFAULT_DRAWS", 20)
    trace = ZarrTrace(zarr.storage.LocalStore(tmp_path / "trace"), draws_per_chunk=30)
    fit = smx.fit(
        build_model(), trace=trace, tune=10, callback=callback, **known_mixture.QUIET_OPTIONS
    )
    chain_count = 2 if callback else 4
    assert fit.log_likelihood.shape == (chain_count, 20)
    stored = trace.posterior["mu_intercept"][:chain_count, :, 0]
    np.testing.assert_array_equal(get_intercept(fit), stored)
    fit.save(tmp_path / "fit.nc")
    xr.testing.assert_equal(smx.load(tmp_path / "fit.nc").coefficients, fit.coefficients)


@pytest.mark.parametrize("function", [smx.fit, smx.cross_validate])
@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"var_names": ["mu_intercept"]}, ValueError, "lacks.*mu_slab"),
        ({"return_inferencedata": False}, ValueError, "fit.idata"),
        ({"chains": 0}, ValueError, "`chains` must be"),
        ({"draws": 2.5}, ValueError, "`draws` must be"),
        ({"tune": -1}, ValueError, "`tune` must be"),
        ({"n_draws": 10}, TypeError, "Unknown option.*n_draws"),
    ],
)
def test_invalid_options_are_rejected_before_sampling(
    function, options, error, message, monkeypatch
):
    runs = [record_runs(monkeypatch, backend) for backend in BACKEND_OPTIONS]
    with pytest.raises(error, match=message):
        function(build_model(), cores=1, **options)
    assert not any(runs)


def test_chains_none_and_complete_var_names_give_the_default_fit():
    model, options = build_model(), known_mixture.QUIET_OPTIONS | {"draws": 20}
    names = [variable.name for variable in model.free_RVs]
    fit = smx.fit(model, chains=None, var_names=names, **options)
    xr.testing.assert_equal(fit.coefficients, smx.fit(model, **PYMC_OPTIONS | options).coefficients)
    xr.testing.assert_equal(*(smx.fit(model, chains=n, **options).coefficients for n in (None, 4)))
    scores = [smx.cross_validate(model, 2, chains=chains, **options).elpd for chains in (None, 4)]
    assert scores[0] == scores[1]
