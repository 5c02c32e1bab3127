"""Moment matching under each link, and validation of the links that a family accepts."""

import pytest
from scipy import stats

from pymc_smoothmix.families.links import LINKS
from pymc_smoothmix.model.arguments.common import resolve_family
from tests.reference_families import INVERSE_LINKS


@pytest.mark.parametrize(
    ("name", "mean", "sd"),
    [
        ("log", 2.6, 3),
        ("logit", 0.367, 0.2),
        ("logit", 0.01, 0.001),
        ("softplus", 30, 5),
        ("cloglog", 0.3, 0.1),
    ],
)
def test_match_moments_gives_parameter_the_requested_mean_and_sd(name, mean, sd):
    prior, inverse = stats.norm(*LINKS[name].match_moments(mean, sd)), INVERSE_LINKS[name]
    bounds = {"lb": prior.ppf(1e-30), "ub": prior.isf(1e-30)}
    assert prior.expect(inverse, **bounds) == pytest.approx(mean)
    assert prior.expect(lambda eta: (inverse(eta) - mean) ** 2, **bounds) == pytest.approx(sd**2)


@pytest.mark.parametrize(
    ("family", "links", "message"),
    [
        ("poisson", "identity", "leave its range.*softplus"),
        ("bernoulli", "log", "leave its range"),
        ("gamma", {"sigma": "log"}, "parameter of the gamma family"),
        ("gamma", "inverse", "Unknown link"),
    ],
)
def test_invalid_link_is_rejected(family, links, message):
    with pytest.raises(ValueError, match=message):
        resolve_family(family, links)
