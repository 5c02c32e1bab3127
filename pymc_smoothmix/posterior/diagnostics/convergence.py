"""The convergence criterion: the worst ESS and R-hat over a set of monitored quantities."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.messages import format_values
from pymc_smoothmix.model.config import MAX_COMPONENTS
from pymc_smoothmix.posterior.diagnostics.chain_statistics import (
    ChainStatistics,
    compute_chain_statistics,
    find_varying_quantities,
)

MIN_ESS = 400
MAX_R_HAT = 1.05
_MAX_UNCORRECTED_COUNT = 50
_MAX_MULTIPLICITY_CORRECTION = 1.5


class ConvergenceWarning(UserWarning):
    """The draws may not represent the posterior."""


@dataclass(frozen=True)
class Convergence:
    """The convergence statistics of an MCMC fit.

    `assess_convergence` describes the adjustments for indicators and for many quantities.

    Attributes
    ----------
    ess, r_hat : float
        The smallest bulk ESS and the largest R-hat over the monitored quantities.
    failure_reason : str or None
        Why the draws are unusable however well the chains mix, such as a collapsed component.
    sampling_failure : str or None
        A failure of the sampler that `ess` and `r_hat` may not show, such as a transient.
    ess_quantity, r_hat_quantity : str
        The names of the quantities that attain `ess` and `r_hat`.
    divergence_count : int
        The number of NUTS's divergent transitions after warm-up.
    unmonitored_components : tuple
        The summary's labels of the components that are not identified. `ess` and `r_hat` exclude
        their own coefficients, which can therefore have worse statistics in the summary.
    """

    ess: float
    r_hat: float
    failure_reason: str | None = None
    sampling_failure: str | None = None
    ess_quantity: str = "the log-likelihood"
    r_hat_quantity: str = "the log-likelihood"
    divergence_count: int = 0
    unmonitored_components: tuple[int | str, ...] = ()

    @property
    def chains_agree(self) -> bool:
        """Whether every check passes, except possibly those of the ESS and of divergences."""
        has_failure = self.failure_reason is not None or self.sampling_failure is not None
        return self.r_hat < MAX_R_HAT and not has_failure

    @property
    def meets_thresholds(self) -> bool:
        """Whether `ess` is at least 400 and `r_hat` is below 1.05."""
        return self.ess >= MIN_ESS and self.r_hat < MAX_R_HAT

    @property
    def ok(self) -> bool:
        """Whether both thresholds are met, and no failure or divergence was found."""
        return self.chains_agree and self.meets_thresholds and not self.divergence_count

    @property
    def threshold_message(self) -> str:
        """The message for statistics that do not meet the thresholds."""
        return (
            f"ESS {self.ess:.0f} for {self.ess_quantity}, R-hat {self.r_hat:.2f} for "
            f"{self.r_hat_quantity} (required: ESS {MIN_ESS}, R-hat below {MAX_R_HAT}). "
            "Increase `draws`."
        )

    @property
    def divergence_message(self) -> str:
        """The message for a positive `divergence_count`."""
        return (
            f"NUTS had {self.divergence_count:,} divergent transition(s), so the draws may be "
            "biased. Increase `target_accept`."
        )

    @property
    def exclusion_clause(self) -> str:
        """The text that follows the statistics to name any `unmonitored_components`."""
        if not self.unmonitored_components:
            return ""
        labels = format_values(self.unmonitored_components, MAX_COMPONENTS)
        return f", excluding the coefficients of unidentified component(s) {labels}"

    def __str__(self) -> str:
        if self.failure_reason:
            return f"NOT usable: {self.failure_reason}"
        if self.sampling_failure or not self.meets_thresholds:
            return f"NOT converged: {self.sampling_failure or self.threshold_message}"
        if self.divergence_count:
            return f"NOT converged: {self.divergence_message}"
        return f"converged: ESS {self.ess:.0f}, R-hat {self.r_hat:.2f}{self.exclusion_clause}"


@dataclass(frozen=True)
class VariationalConvergence:
    """The convergence status of a variational fit, whose independent draws need no ESS or R-hat.

    Attributes
    ----------
    elbo : float
        The final evidence lower bound.
    converged : bool
        Whether coordinate ascent reached its tolerance.
    failure_reason : str or None
        Why the fit is unusable even at an optimum, such as too few atoms.
    """

    elbo: float
    converged: bool
    failure_reason: str | None = None

    @property
    def ok(self) -> bool:
        """Whether the optimisation converged and no failure was found."""
        return self.converged and self.failure_reason is None

    def __str__(self) -> str:
        if self.failure_reason:
            return f"NOT usable: {self.failure_reason}"
        if not self.converged:
            return (
                f"NOT at an optimum: the ELBO, {self.elbo:.2f}, is still increasing. "
                'Use method="gibbs".'
            )
        return f"at an optimum: ELBO {self.elbo:.2f}"


class MonitoredQuantities(NamedTuple):
    """Draws of monitored quantities, with their statistics."""

    names: Sequence[str]
    draws: Floats  # (chain, draw, quantity)
    statistics: ChainStatistics
    # (quantity,): the posterior variance divided by the reference variance for Monte Carlo error.
    # It is below 1 for a rare event, and 0 for a quantity that is excluded from the check.
    variance_ratio: Floats


def monitor_quantities(
    names: Sequence[str], draws: Floats, variance_ratio: Floats | float = 1.0
) -> MonitoredQuantities:
    """Compute the statistics of `draws` (chain, draw, quantity). Constants are not checked."""
    ratio = variance_ratio * find_varying_quantities(draws).astype(float)
    return MonitoredQuantities(names, draws, compute_chain_statistics(draws), ratio)


def assess_convergence(groups: Sequence[MonitoredQuantities]) -> Convergence:
    """Return the worst statistics. The first quantity, the log-likelihood, is always checked.

    For a quantity with variance ratio v, the ESS is divided by v and R-hat² − 1 is multiplied by
    v. An indicator of probability p has v = 4p(1 − p), so an adjusted ESS of 400 means an MCSE of
    0.025 at any p.
    """
    names = [name for group in groups for name in group.names]
    ratio = np.concatenate([group.variance_ratio for group in groups])
    ratio[0] = 1
    checked = np.flatnonzero(ratio)
    ess, r_hat = np.hstack([group.statistics for group in groups])[:, checked]
    ess, r_hat = ess / ratio[checked], np.sqrt(1 + (r_hat**2 - 1) * ratio[checked])
    return Convergence(
        float(ess.min() * _compute_multiplicity_correction(ess)),
        float(r_hat.max()),
        ess_quantity=names[checked[ess.argmin()]],
        r_hat_quantity=names[checked[r_hat.argmax()]],
    )


def _compute_multiplicity_correction(ess: Floats) -> float:
    """Return the factor by which the minimum of many noisy ESS estimates is biased low.

    For m autoregressive chains with a true ESS of 400, the minimum decreases as m^−0.12. Only
    quantities near the threshold count towards m, so well-mixed ones cannot hide a slow one.
    """
    quantity_count = max(int(np.count_nonzero(ess < 2 * MIN_ESS)), _MAX_UNCORRECTED_COUNT)
    return min((quantity_count / _MAX_UNCORRECTED_COUNT) ** 0.12, _MAX_MULTIPLICITY_CORRECTION)
