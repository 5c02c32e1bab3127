"""Each built-in family at one parameter value, with a quadrature grid over its support."""

import re

import numpy as np
from scipy import special

from pymc_smoothmix.families.codegen.family_kernels import compute_response_fields
from pymc_smoothmix.families.numerics.evaluator import FamilyEvaluator
from pymc_smoothmix.families.registry import FAMILIES
from pymc_smoothmix.kernels.linalg.tiles import FIRST_INPUT
from pymc_smoothmix.kernels.predictive.density import apply_family_kernel
from pymc_smoothmix.model.arguments.common import resolve_family
from tests.reference_families import DISTRIBUTIONS, convert_to_default_links

# Each grid is a pair: the nodes y and their quadrature weights.
_U = np.linspace(-30, 30, 60_001)
REAL_GRID = 1 + np.sinh(_U / 3), np.cosh(_U / 3) / 3000
POSITIVE_GRID = np.exp(_U), np.exp(_U) / 1000
NON_NEGATIVE_GRID = np.append(0, POSITIVE_GRID[0]), np.append(1, POSITIVE_GRID[1])
UNIT_INTERVAL_GRID = special.expit(_U), special.expit(_U) * special.expit(-_U) / 1000
CLOSED_UNIT_INTERVAL_GRID = np.r_[0, UNIT_INTERVAL_GRID[0], 1], np.r_[1, UNIT_INTERVAL_GRID[1], 1]


def make_count_grid(size):
    return np.arange(float(size)), np.ones(size)


# For each family: its linear predictors followed by any trials, and its grid.
FIELDS_AND_GRIDS = {
    "gaussian": ([1.0, 0.3], REAL_GRID),
    "student_t": ([1.0, 0.3, 2.1], REAL_GRID),
    "split_t": ([1.0, 0.3, 2.1, 0.5], REAL_GRID),
    "lognormal": ([0.4, -0.6], POSITIVE_GRID),
    "gamma": ([0.8, 0.6], POSITIVE_GRID),
    "weibull": ([0.8, 0.4], POSITIVE_GRID),
    "beta": ([-0.4, 1.8], UNIT_INTERVAL_GRID),
    "pareto": ([0.8, 2.0], POSITIVE_GRID),
    "inverse_gaussian": ([0.8, 0.6], POSITIVE_GRID),
    "ordered_beta": ([-0.4, 1.8, -1.5, 0.9], CLOSED_UNIT_INTERVAL_GRID),
    "ordinal(1 to 4)": ([0.9, -0.2, 0.4], (np.arange(1.0, 5), np.ones(4))),
    "ordinal(0 to 2)": ([0.5, 0.2], make_count_grid(3)),
    "hurdle_poisson": ([0.3, 0.8], make_count_grid(200)),
    "hurdle_negative_binomial": ([1.5, 0.4, 0.8], make_count_grid(2000)),
    "poisson": ([1.2], make_count_grid(200)),
    "negative_binomial": ([1.5, -0.3], make_count_grid(2000)),
    "generalized_poisson": ([1.1, -1.2], make_count_grid(2000)),
    "bernoulli": ([-0.7], make_count_grid(2)),
    "binomial": ([0.6, 20], make_count_grid(21)),
    "beta_binomial": ([0.6, 1.4, 20], make_count_grid(21)),
    "zero_inflated_poisson": ([1.2, 0.8], make_count_grid(200)),
    "zero_inflated_negative_binomial": ([1.5, 0.4, 0.8], make_count_grid(2000)),
    "hurdle_gamma": ([0.8, 0.6, 0.8], NON_NEGATIVE_GRID),
    "hurdle_lognormal": ([0.4, -0.6, 0.8], NON_NEGATIVE_GRID),
}
# A case's name is that of a family, optionally followed by a link for its first parameter.
ORDINAL_NAMES = "ordinal(1 to 4)", "ordinal(0 to 2) probit"
CASE_NAMES = [
    *FAMILIES,
    *ORDINAL_NAMES,
    "gaussian log",
    "poisson softplus",
    "gamma softplus",
    "bernoulli probit",
    "bernoulli cloglog",
    "beta probit",
    "binomial cloglog",
]


class FamilyCase:
    """A family at `eta` (field, 1), with SciPy's `log_density` and `mass` at each node `y`."""

    def __init__(self, name):
        family_name, link = re.fullmatch(r"(.*?)(?: ([a-z]+))?", name).groups()
        self.family = resolve_family(family_name, link)
        self.evaluator = FamilyEvaluator(self.family)
        fields, (self.y, weights) = FIELDS_AND_GRIDS[family_name]
        parameter_count = len(self.family.parameters)
        self.eta, self.data = np.array(fields, dtype=float)[:, None], fields[parameter_count:]
        self.reference = DISTRIBUTIONS[family_name]
        default_eta = convert_to_default_links(self.family, fields[:parameter_count])
        self.reference_arguments = *default_eta, *self.data
        with np.errstate(all="ignore"):
            self.log_density = self.reference.log_density(self.y, *self.reference_arguments)
        self.mass = np.exp(self.log_density) * weights

    def integrate_cumulatively(self, values):
        """Return the cumulative sum of `values`, by the trapezoid rule where y is continuous."""
        support = self.family.support
        is_continuous = (not support.is_discrete) * ~np.isin(self.y, support.atoms)
        return values.cumsum() - is_continuous * values / 2

    def evaluate_sampler_kernel(self, address):
        """Return a kernel's outputs (field, node), or 0 at the nodes with negligible mass."""
        response = compute_response_fields(self.family, *self.data, self.y)
        eta = self.eta[: len(self.family.parameters)].repeat(len(self.y), axis=1)
        outputs = apply_family_kernel(address, np.vstack([eta, response]), FIRST_INPUT)
        return np.where(self.mass > 1e-200, outputs, 0)
