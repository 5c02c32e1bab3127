"""Small models with group-level terms and smooths."""

from functools import cache

import numpy as np

import pymc_smoothmix as smx
from tests.cases import PRIORS, add_observation_columns, make_small_frame

_MIXTURE = {"components": 2, "gate": "~ w"}
GROUP_CASES = {
    "intercepts": {"formula": "y ~ x + z + (1 | id)"},
    "three effects": {"formula": "y ~ x + (1 + x + w | g)", "family": "gaussian"},
    "nested": {"formula": "y ~ x + (1 + x | g/half)", "family": "gaussian"},
    "partly nested": {"formula": "y ~ x + (1 + x | g) + (1 | g:half)"},
    "crossed": {"formula": "y ~ x + (1 + x || g) + (1 | half)"},
    "separate": {"formula": "y ~ x + (1 + x | g)", "family": "gaussian"} | _MIXTURE,
    "reference": {"formula": "y ~ x + (1 | g/half)", "sharing": "reference"} | _MIXTURE,
    "gate": {"formula": "y ~ x", "family": "gaussian", "components": 3, "gate": "~ w + (1 | g)"},
    "dispersion": {"formula": "y ~ x", "family": "gaussian", "formulas": {"sigma": "~ (1 | g)"}},
    "panel": {"formula": "y ~ x + (1 | half)", "components": 2, "gate": "~ z", "groups": "id"},
    "censored": {"formula": "y ~ x + (1 | g)", "family": "gaussian", "censored": (None, 9)},
}
SMOOTH_CASES = {
    "smooth": {"formula": "y ~ s(x, k=5) + s(w, k=4)"},
    "smooth mixture": {"formula": "y ~ s(x, k=5)", "family": "gaussian"} | _MIXTURE,
    "smooth gate": {"formula": "y ~ x + (1 | g)", "components": 2, "gate": "~ s(w, k=4)"},
}


def make_grouped_frame(family, row_count):
    frame = add_observation_columns(make_small_frame(family, row_count))
    return frame.assign(half=np.arange(row_count) % 2)


@cache
def build_multilevel_model(case, row_count=12):
    arguments = {"family": "bernoulli"} | (GROUP_CASES | SMOOTH_CASES)[case]
    priors = {name: dict(settings) for name, settings in PRIORS[arguments["family"]].items()}
    if case in GROUP_CASES:  # Smaller than the default, so that exp(η) stays finite.
        priors[next(iter(priors)) if case != "dispersion" else "sigma"]["group_scale"] = 0.7
    if case == "gate":
        del priors["mu"]["group_scale"]
    frame = make_grouped_frame(arguments["family"], row_count)
    return smx.smooth_mixture(data=frame, priors=priors, **arguments)
