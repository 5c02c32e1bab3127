"""Zero-inflated and hurdle families: y is drawn from a base family with probability psi, else 0.

A base with zeros of its own gives a zero-inflated family, and a positive base a hurdle family. If
that is continuous, the density is with respect to a unit mass at zero plus Lebesgue measure.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.families.builtin.binomial import BERNOULLI, estimate_success_probability
from pymc_smoothmix.families.graphs import split_terms
from pymc_smoothmix.families.links import LOGIT
from pymc_smoothmix.families.moments import convert_to_cumulants, convert_to_raw_moments
from pymc_smoothmix.families.spec import AMOUNTS, COUNTS, FamilySpec, Parameter
from pymc_smoothmix.families.stable_functions import LogTails, log_add_exp


class _ZeroAugmentedFunctions:
    """The functions of the `FamilySpec`. Each takes the parameters of `base`, followed by psi."""

    def __init__(self, base: Any) -> None:
        self.base, self.is_inflated = base, base.support.is_within_bounds(0)

    def _restrict_to_base_support(self, y: Any, xp: Any = pt) -> Any:
        """Return `y`, with a valid placeholder where it is outside the support of `base`."""
        return y if self.is_inflated else xp.where(y > 0, y, 1.0)

    def build_log_density(self, y: TensorVariable, *eta: TensorVariable) -> TensorVariable:
        *base_eta, logit_psi = eta
        log_zero_ratio = -logit_psi  # log(P(Y = 0)/psi)
        if self.is_inflated:
            base_log_zero_mass = self.base.log_density(pt.constant(0.0, dtype="float64"), *base_eta)
            log_zero_ratio = log_add_exp(log_zero_ratio, base_log_zero_mass)
        # Mask each term separately, so that a parameter's kernel can still omit the other terms.
        terms = split_terms(self.base.log_density(self._restrict_to_base_support(y), *base_eta))
        if_positive = pt.add(*(pt.switch(y > 0, term, 0.0) for term in terms))
        return if_positive + pt.switch(y > 0, 0.0, log_zero_ratio) - pt.softplus(-logit_psi)

    def build_log_tails(self, y: TensorVariable, *eta: TensorVariable) -> LogTails:
        *base_eta, logit_psi = eta
        base_log_cdf, base_log_sf = self.base.log_tails(
            self._restrict_to_base_support(y), *base_eta
        )
        log_cdf_ratio = pt.softplus(base_log_cdf + logit_psi)  # log(P(Y ≤ y)/(1 − psi))
        if not self.is_inflated:
            log_cdf_ratio = pt.switch(y > 0, log_cdf_ratio, 0.0)
            base_log_sf = pt.switch(y > 0, base_log_sf, 0.0)
        return log_cdf_ratio - pt.softplus(logit_psi), base_log_sf - pt.softplus(-logit_psi)

    def build_hurdle_information(self, *eta: TensorVariable) -> list[TensorVariable | None]:
        """Return the Fisher information of a hurdle, in which psi is orthogonal to the base."""
        psi = pt.sigmoid(eta[-1])
        forms = self.base.build_closed_form_information(*eta[:-1])
        return [*(None if form is None else psi * form for form in forms), psi * (1 - psi)]

    def draw_response(self, *eta: TensorVariable, rng: Any) -> Any:
        assert BERNOULLI.random
        rng, y = self.base.random(*eta[:-1], rng=rng)
        rng, is_from_base = BERNOULLI.random(eta[-1], rng=rng)
        return rng, is_from_base * y

    def compute_mean(self, *theta: Floats) -> Floats:
        return theta[-1] * self.base.mean(*theta[:-1])

    def compute_cumulants(self, *theta: Floats) -> Sequence[Floats]:
        base_moments = convert_to_raw_moments(*self.base.cumulants(*theta[:-1]))
        return convert_to_cumulants(*(theta[-1] * moment for moment in base_moments))

    def compute_partial_mean(self, y: Floats, *theta: Floats) -> Floats:
        base_value = self.base.partial_mean(self._restrict_to_base_support(y, np), *theta[:-1])
        return np.where(y > 0, theta[-1] * base_value, 0.0)

    def estimate_parameters(self, y: Floats, weight: Floats) -> Sequence[float]:
        positive_fraction = estimate_success_probability(np.sign(y), weight)
        if not self.is_inflated:
            return *self.base.estimate_parameters(y[y > 0], weight[y > 0]), positive_fraction
        # Moments barely identify how many zeros come from the base. psi lies between the positive
        # fraction and 1, so take their geometric mean.
        psi = min(np.sqrt(positive_fraction), 0.95)
        base_zero_fraction = max(psi - positive_fraction, 0) / (1 - positive_fraction)
        base_weight = np.where(y > 0, 1, base_zero_fraction) * weight
        return *self.base.estimate_parameters(y, base_weight), psi


def add_zero_mass(base: FamilySpec) -> FamilySpec:
    """Return the zero-inflated version of `base` or, if it is positive, the hurdle version."""
    functions = _ZeroAugmentedFunctions(base)
    return FamilySpec(
        name=f"{'zero_inflated' if functions.is_inflated else 'hurdle'}_{base.name}",
        parameters=(*base.parameters, Parameter("psi", LOGIT, link_sd=1.5, min_information=0.25)),
        support=COUNTS if base.support.is_discrete else AMOUNTS,
        log_density=functions.build_log_density,
        log_tails=functions.build_log_tails,
        information=None if functions.is_inflated else functions.build_hurdle_information,
        random=functions.draw_response,
        mean=functions.compute_mean,
        cumulants=functions.compute_cumulants,
        partial_mean=functions.compute_partial_mean,
        estimate_parameters=functions.estimate_parameters,
        is_heavy_tailed=base.is_heavy_tailed,
        dispersion=base.dispersion,
    )
