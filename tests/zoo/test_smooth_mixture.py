"""Argument validation, variables and repr of `smooth_mixture`."""

import numpy as np
import pymc as pm
import pytest

import pymc_smoothmix as smx
from tests.cases import make_small_frame, sample_fit

FRAME = make_small_frame("poisson", 30)


def replace_last_responses(*values):
    return FRAME.assign(y=[*FRAME.y[: -len(values)], *values])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"data": replace_last_responses(-1)}, r"non-negative integers.*'y'.*-1, in row 29"),
        ({"data": replace_last_responses(2.5, 0.5)}, r"'y' has 2 other.*rows 28, 29"),
        (
            {"data": FRAME.assign(y=np.linspace(0.1, 1, 30)), "family": "beta"},
            "strictly between 0 and 1.*row 29",
        ),
        (
            {"data": FRAME.assign(y=np.linspace(0, 0.9, 30)), "family": "beta"},
            "strictly between 0 and 1.*row 0",
        ),
        ({"data": replace_last_responses(np.nan)}, r"(?s)missing.*y.*29|y.*missing.*29"),
        ({"data": replace_last_responses(np.inf)}, r"y.*29"),
        ({"data": FRAME.assign(x=FRAME.x.replace(FRAME.x[3], -np.inf))}, r"x.*row 3"),
        ({"data": FRAME.assign(y=0)}, "'y' is 0 in every row"),
        (
            {"data": replace_last_responses(*[0] * 25), "family": "gaussian", "components": 2},
            r"0 in 2\d of 30 rows",
        ),
        ({"formula": "y ~ z"}, r"z.*x.*w"),
        ({"gate": "~ z", "components": 2}, r"z.*x.*w"),
        ({"family": "negbin"}, "'negbin'.*'negative_binomial'"),
        ({"formulas": {"sigma": "~ x"}}, r"'sigma'.*\['mu', 'alpha'\]"),
        ({"formulas": {"mu": "~ x"}}, "main formula"),
        ({"formulas": {"gate": "~ x"}}, "gate="),
        ({"sharing": {"phi": "reference"}}, r"'phi'.*\['mu', 'alpha'\]"),
        ({"sharing": "common"}, "'common'.*'proportional'"),
        ({"select": ["x"]}, "'x'.*'mu', 'alpha', 'gate'"),
        ({"keep": ["w"]}, r"'w'.*\['x'\]"),
        ({"priors": "paper"}, "'paper'.*'published'"),
        ({"priors": {"phi": {"sd": 1}}}, "'phi'.*'alpha'"),
        ({"priors": {"mu": {"sigma": 1}}}, "'sigma'.*'shrinkage'"),
        ({"priors": {"mu": {"inclusion": 1}}}, "between 0 and 1"),
        ({"priors": {"mu": {"mean": 1}}}, "needs an 'sd'"),
        ({"priors": {"mu": {"mean": -1, "sd": 1}}}, "parameter's scale"),
        (
            {"data": make_small_frame("beta", 30), "family": "beta", "priors": {"mu": {"sd": 0.6}}},
            "well below",
        ),
        ({"components": 0}, "from 1 to 50"),
        ({"components": 2.5}, "from 1 to 50"),
        ({"components": 51}, "from 1 to 50"),
        ({"components": 31}, "the 30 rows"),
    ],
)
def test_invalid_input_raises_before_compilation(arguments, message, monkeypatch):
    monkeypatch.setattr(
        "pymc_smoothmix.model.priors.elicitation.compute_fisher_information",
        lambda *_: pytest.fail("compiled"),
    )
    with pytest.raises(ValueError, match=message):
        smx.smooth_mixture(
            **{"formula": "y ~ x", "data": FRAME, "family": "negative_binomial"} | arguments
        )


def test_select_and_keep_determine_which_terms_have_indicators():
    model = smx.smooth_mixture(
        "y ~ x + I(x**2) + g",
        FRAME,
        components=2,
        formulas={"sigma": "~ w"},
        select=["mu", "gate"],
        keep="I(x**2)",
    )
    assert isinstance(model, pm.Model)
    # Keeping I(x**2) also keeps its lower-order term x.
    assert model.coords["mu_term"] == model.coords["gate_term"] == ("g",)
    assert "sigma_included" not in model.named_vars


def test_keep_matches_interaction_in_either_factor_order():
    model = smx.smooth_mixture("y ~ x:w", FRAME, components=2, gate="~ w:x", keep="x:w")
    assert not model.discrete_value_vars


def test_repr_shows_columns_and_priors():
    priors = {"mu": {"mean": 2, "sd": 7, "inclusion": 0.2}}
    text = str(smx.smooth_mixture("y ~ x + g", FRAME, components=2, keep="x", priors=priors))
    for substring in [
        "2 gaussian components",
        "Normal(2, sd 7)",
        "probability 0.2; always for x",
        "gate ~",
    ]:
        assert substring in text


@pytest.mark.parametrize(
    "name", ["row", "mu_slab", "chain", "mu_coefficients", "gate_component", "km/h", "net pay"]
)
def test_summary_is_invariant_to_response_name(name):
    def compute_summary(name):
        model = smx.smooth_mixture(f"`{name}` ~ x", FRAME.rename(columns={"y": name}), components=2)
        fit = sample_fit(model, 10, chains=1, tune=0)
        assert len(fit.idata.log_likelihood.data_vars) == 1
        return fit.summary()

    assert compute_summary(name).equals(compute_summary("y"))


def test_factory_joins_enclosing_model():
    with pm.Model() as outer:
        assert smx.smooth_mixture("y ~ x", FRAME) is outer
    assert outer.named_vars.keys() == smx.smooth_mixture("y ~ x", FRAME).named_vars.keys()


def test_set_data_rejects_response_outside_support():
    with pytest.raises(ValueError, match="row 29"):
        smx.set_data(
            smx.smooth_mixture("y ~ x", FRAME, family="poisson"), replace_last_responses(-2)
        )
