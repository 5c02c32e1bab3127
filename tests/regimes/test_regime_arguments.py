"""`transition`, `autoregressive` and `switching`, through the calls that users make."""

import numpy as np
import pytest

import pymc_smoothmix as smx
from tests.cases import sample_fit
from tests.markov_reference import make_frame

FRAME = make_frame(400)
VALUES = {
    "mu": {"Intercept": [0, 4], "x": [0.5, 1], "w": 1},
    "sigma": {"Intercept": -0.5},
    "ar": {"lag(y)": 0.6},
    "transition": {"Intercept": [-2, -1], "z": [1, 0]},
}
OPTIONS = {
    "transition": "~ z",
    "autoregressive": 1,
    "switching": {"mu": ["Intercept", "x"], "sigma": False},
}


def test_fit_recovers_simulated_values_and_round_trips_through_a_file(tmp_path):
    data = smx.simulate(
        smx.markov_mixture("y ~ x + w", FRAME, **OPTIONS), VALUES, random_seed=0
    ).data
    fit = sample_fit(smx.markov_mixture("y ~ x + w", data[:390], **OPTIONS), 200)
    table = fit.summary()
    for (parameter, term), rows in table.groupby(["parameter", "term"]):
        assert (abs(rows["mean"] - VALUES[parameter][term]) < 3.5 * rows["sd"]).all()
    for key in ("mu", "w"), ("sigma", "Intercept"), ("ar", "lag(y)"):
        assert table.xs(key, level=["parameter", "term"])["mean"].nunique() == 1
    fit.extend(data[390:395]).save(tmp_path / "fit.nc")
    log_scores = smx.load(tmp_path / "fit.nc").predict(data[395:]).logpdf()
    np.testing.assert_allclose(log_scores, fit.predict(data[390:]).logpdf()[5:])
    assert fit.predict().membership(True).shape == (389, 2)
    expected = -(
        fit.coefficients["ar_coefficients"][..., 0, 0]
        * fit.coefficients["mu_coefficients"][..., 0, 2]
    ).mean()
    assert fit.effects("lag(w)")["mean"].iloc[0] == pytest.approx(expected)


def test_simulation_without_lags_follows_the_covariates():
    model = smx.markov_mixture("y ~ 1", FRAME, transition="~ z")
    values = {"mu": {"Intercept": [0, 99]}, "sigma": {}, "transition": {"z": [1e4, -1e4]}}
    simulation = smx.simulate(model, values, random_seed=0)
    np.testing.assert_array_equal(simulation.data.y > 50, FRAME.z > 0)
    np.testing.assert_allclose(simulation.values["transition"]["z"], [1e4, -1e4])


def test_missing_response_is_a_step_of_an_autoregression():
    data = FRAME[:40].assign(y=FRAME.y.where(FRAME.index != 20))
    model = smx.markov_mixture("y ~ 1", data, autoregressive=1, missing="drop")
    fit, chain = sample_fit(model, 3, chains=1, tune=0), smx.NewtonSelection(model=model).chain
    assert len(fit.predict().index) == len(fit.states()) - 2 == 37
    log_likelihoods, joint = [], chain.samplers[0].joint
    for draw in range(3):
        chain.set_values({name: fit.idata.posterior[name].values[0, draw] for name in chain.values})
        log_likelihoods.append(joint.evaluate_likelihood(joint.get_coefficients())[0])
    np.testing.assert_allclose(
        np.diff(log_likelihoods), np.diff(fit.log_likelihood.values[0]), atol=1e-9
    )


def test_spline_and_factor_cover_the_first_rows_of_an_autoregression():
    data = FRAME[:40].assign(t=range(40), g=np.arange(40) % 3)
    model = smx.markov_mixture("y ~ bs(t, df=4) + C(g)", data, autoregressive=2)
    effects = sample_fit(model, 3, chains=1, tune=0).effects("lag(g)")
    assert len(effects) == 2
    assert np.isfinite(effects["mean"]).all()


def test_common_variance_needs_no_logit_transitions():
    model = smx.markov_mixture("y ~ x + w", FRAME[:50], switching=OPTIONS["switching"], select=True)
    coefficients = sample_fit(model, 30).coefficients
    assert "Dirichlet" in repr(model)
    assert not np.ptp(coefficients["sigma_coefficients"].values, axis=2).any()
    assert np.ptp(coefficients["mu_coefficients"].values, axis=2).any(axis=(0, 1)).tolist() == [
        True,
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ 1", {"autoregressive": 8}, r"2\^9 histories"),
        ("y ~ 1", {"autoregressive": -1}, "non-negative integer"),
        ("y ~ 1", {"autoregressive": 1, "states": 1}, "at least 2 `states`"),
        ("abs(y) ~ 1", {"autoregressive": 1, "family": "gamma"}, "any real y"),
        ("y ~ 1", {"autoregressive": 1, "offset": "w"}, "cannot take an `offset`"),
        ("y ~ label", {"autoregressive": 1}, r"'label', which must hold numbers"),
        ("y ~ (1 | id)", {"transition": "~ z"}, r"cannot have the term \(1 \| id\)"),
        ("y ~ 1", {"transition": "~ s(z)"}, r"cannot have the term s\(z\)"),
        (
            "y ~ 1",
            {"transition": "~ incomplete", "missing": "drop"},
            "every time step needs its row",
        ),
        ("y ~ x", {"switching": "x"}, r"Add \['Intercept'\]"),
        ("y ~ x * w", {"switching": ["Intercept", "x", "x:w"]}, r"Add \['w'\]"),
        ("y ~ x", {"switching": ["Intercept", "v"]}, "'v'"),
        ("y ~ s(x)", {"switching": "Intercept"}, "`switching` cannot restrict 'mu'"),
        (
            "y ~ 1",
            {"transition": "~ z", "priors": {"transition": {"persistence": 1}}},
            "persistence",
        ),
    ],
)
def test_unsupported_combination_is_rejected(formula, options, message):
    data = FRAME.assign(
        label=np.resize(["a", "b"], 400), incomplete=FRAME.z.where(FRAME.index != 9)
    )
    with pytest.raises(ValueError, match=message):
        smx.markov_mixture(formula, data, **options)
