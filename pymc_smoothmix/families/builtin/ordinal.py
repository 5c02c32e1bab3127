"""The cumulative model (McCullagh, 1980) for the ordered levels `first`, …, `last`.

    P(Y > first + j) = F(η − gap_1 − … − gap_j),    p = F(η)

F is the logistic or normal CDF. The first cutpoint is minus the intercept of η, and the positive
gaps keep the others in order.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.families.links import LOG, LOGIT, PROBIT, Link
from pymc_smoothmix.families.moments import convert_to_cumulants
from pymc_smoothmix.families.spec import (
    MAX_PARAMETER_COUNT,
    FamilySpec,
    LinkScaleFamily,
    Parameter,
    Support,
)
from pymc_smoothmix.families.stable_functions import LogTails

ORDINAL = "ordinal"
MAX_LEVEL_COUNT = MAX_PARAMETER_COUNT + 1

_LOG_GAP_BOUNDS = -20.0, 6.0


@dataclass(frozen=True)
class _OrdinalFunctions:
    """The functions of the `FamilySpec`."""

    first: int
    last: int
    link: Any

    def _build_margin(self, y: Any, eta: Sequence[TensorVariable]) -> TensorVariable:
        """Return η minus the cutpoint above level `y`, or the nearest one that exists."""
        gaps = (pt.exp(pt.clip(log_gap, *_LOG_GAP_BOUNDS)) for log_gap in eta[1:])
        below = (pt.switch(y > level, gap, 0.0) for level, gap in enumerate(gaps, self.first))
        return eta[0] - sum(below)

    def build_log_tails(self, y: TensorVariable, *eta: TensorVariable) -> LogTails:
        margin, is_last = self._build_margin(y, eta), y >= self.last
        log_cdf, log_sf = self.link.log_inverse(-margin), self.link.log_inverse(margin)
        return pt.switch(is_last, 0.0, log_cdf), pt.switch(is_last, -np.inf, log_sf)

    def build_log_density(self, y: TensorVariable, *eta: TensorVariable) -> TensorVariable:
        """Subtract the smaller pair of tails, which avoids cancellation."""
        upper, lower = self._build_margin(y - 1, eta), self._build_margin(y, eta)
        is_interior = (y > self.first) & (y < self.last)
        is_reflected = pt.switch(is_interior, upper + lower > 0, y <= self.first)
        larger = self.link.log_inverse(pt.switch(is_reflected, -lower, upper))
        smaller = self.link.log_inverse(pt.switch(is_reflected, -upper, lower))
        log_fraction = pt.log1mexp(pt.switch(is_interior, smaller - larger, -1.0))
        is_level = (y >= self.first) & (y <= self.last)
        outside = pt.switch(is_level, 0.0, -np.inf)
        return larger + pt.switch(is_interior, log_fraction, 0.0) + outside

    def draw_response(self, *eta: TensorVariable, rng: Any) -> Any:
        distribution = pm.Logistic if self.link is LOGIT else pm.Normal
        rng, noise = distribution.dist(pt.zeros_like(eta[0]), rng=rng, return_next_rng=True)
        margins = (self._build_margin(pt.constant(y), eta) for y in range(self.first, self.last))
        return rng, self.first + sum((noise < margin).astype("int64") for margin in margins)

    def compute_partial_moment(self, y: Any, power: int, *eta: Floats) -> Any:
        """Return E[Y^power·1{Y ≤ y}]."""
        survival = [1.0, *self.link.inverse(-self.compute_cutpoints(*eta)), 0.0]
        levels = enumerate(range(self.first, self.last + 1))
        return sum(
            (survival[j] - survival[j + 1]) * level**power * (level <= y) for j, level in levels
        )

    def compute_cumulants(self, *eta: Floats) -> Sequence[Floats]:
        moments = (self.compute_partial_moment(np.inf, power, *eta) for power in range(1, 5))
        return convert_to_cumulants(*moments)

    def estimate_parameters(self, y: Floats, weight: Floats) -> Sequence[float]:
        """Add half an observation to each level, so that an empty one has a positive gap."""
        counts = np.bincount((y - self.first).astype(int), weight, self.last - self.first + 1) + 0.5
        survival = 1 - counts.cumsum()[:-1] / counts.sum()
        return survival[0], *-np.diff(self.link.forward(survival))

    def compute_cutpoints(self, eta: Floats, *log_gaps: Floats) -> Floats:
        gaps = (np.exp(np.clip(log_gap, *_LOG_GAP_BOUNDS)) for log_gap in log_gaps)
        return np.array(list(accumulate(gaps, initial=-eta)))


def format_ordinal_name(first: int, last: int) -> str:
    return f"{ORDINAL}({first} to {last})"


def parse_ordinal_name(name: Any) -> tuple[int, int] | None:
    """Invert `format_ordinal_name`, or return None for any other name."""
    match = re.fullmatch(rf"{ORDINAL}\((\d+) to (\d+)\)", str(name))
    is_valid = match and 0 < int(match[2]) - int(match[1]) < MAX_LEVEL_COUNT
    return (int(match[1]), int(match[2])) if match and is_valid else None


@cache
def build_ordinal_family(first: int, last: int, link: Link) -> FamilySpec:
    """Return the family for the integers from `first` ≥ 0 to `last`."""
    if link not in (LOGIT, PROBIT):
        raise ValueError(f"The ordinal family takes the logit or probit link, not {link.name}.")
    functions = _OrdinalFunctions(first, last, link)
    gaps = (Parameter(f"gap_{j}", LOG, link_sd=1.0) for j in range(1, last - first))
    return LinkScaleFamily(
        name=format_ordinal_name(first, last),
        parameters=(Parameter("p", link, link_sd=2.5, min_information=0.25), *gaps),
        support=Support(f"the integers from {first} to {last}", first - 1, last + 1, True),
        log_density=functions.build_log_density,
        log_tails=functions.build_log_tails,
        random=functions.draw_response,
        mean=lambda *eta: functions.compute_partial_moment(np.inf, 1, *eta),
        cumulants=functions.compute_cumulants,
        partial_mean=lambda y, *eta: functions.compute_partial_moment(y, 1, *eta),
        estimate_parameters=functions.estimate_parameters,
        cutpoints=functions.compute_cutpoints,
        pickle_arguments=(build_ordinal_family, (first, last, link)),
    )
