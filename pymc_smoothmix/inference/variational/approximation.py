"""Fit the variational approximation to a two-part model, and draw from it."""

from dataclasses import dataclass
from functools import singledispatch
from itertools import compress

import numpy as np

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.inference.variational.amount import AmountPart
from pymc_smoothmix.inference.variational.lasso import VariationalLasso
from pymc_smoothmix.inference.variational.optimization import (
    OptimizationResult,
    compute_linear_response,
    maximize_elbo,
)
from pymc_smoothmix.inference.variational.participation import ParticipationPart
from pymc_smoothmix.inference.variational.validation import (
    validate_no_collinearity,
    validate_no_separation,
)
from pymc_smoothmix.model.spec import ModelSpec
from pymc_smoothmix.model.terms.lasso import LassoEffects
from pymc_smoothmix.model.two_part import TwoPartSpec

INITIAL_ATOM_COUNTS = (1, 2, 3, 4, 5, 7, 10)
"""The numbers of occupied atoms to start from. Those above 5 are tried while the ELBO improves."""

_COARSE_TOLERANCE, _FINE_TOLERANCE = 1e-2, 1e-6  # on the increase of the ELBO
_MAX_CYCLES = 500


@dataclass(frozen=True, eq=False)
class VariationalApproximation:
    """Both parts of the model, with their optimised factors."""

    participation: ParticipationPart
    amount: AmountPart
    optima: tuple[OptimizationResult, OptimizationResult]  # for the participation, then the amount
    covariances: tuple[Floats, Floats]  # of each part's coefficients

    @property
    def has_converged(self) -> bool:
        return all(optimum.has_converged for optimum in self.optima)

    @property
    def elbo(self) -> Floats:
        """The ELBO (cycle,). It includes the Jacobian of log y, so it bounds the evidence of y."""
        traces = [optimum.elbo_trace for optimum in self.optima]
        cycle_count = max(map(len, traces))
        padded = [np.pad(trace, (0, cycle_count - len(trace)), "edge") for trace in traces]
        return np.sum(padded, axis=0) - (self.amount.z + self.amount.atoms.prior.mean).sum()

    @property
    def atom_row_counts(self) -> Floats:
        """The expected number of rows in each atom (atom,)."""
        return self.amount.compute_atom_factors(self.optima[1].state).row_counts

    def draw_posterior(self, draw_count: int, rng: np.random.Generator) -> dict[str, Floats]:
        """Return independent draws (draw, …) of the model's free variables, by name."""
        draws: dict[str, Floats] = {}
        lassos = self.participation.lasso, self.amount.lasso
        for lasso, optimum, covariance in zip(lassos, self.optima, self.covariances, strict=True):
            draws |= lasso.draw_variables(optimum.state, covariance, draw_count, rng)
        return draws | self.amount.draw_atom_variables(self.optima[1].state, draw_count, rng)


@singledispatch
def fit_variational_approximation(
    spec: ModelSpec, y: Floats, matrices: list[Floats], correct: bool
) -> VariationalApproximation:
    """Maximise the ELBO, or raise a ValueError if the model or its data are not supported.

    With `correct`, the coefficients' covariance is their linear response, not the mean-field one.
    """
    raise ValueError('method="variational" requires a `two_part` model. Use "gibbs" or "nuts".')


@fit_variational_approximation.register
def _fit_two_part(
    spec: TwoPartSpec, y: Floats, matrices: list[Floats], correct: bool
) -> VariationalApproximation:
    is_unsupported = {
        "`weights`": spec.observation_spec.has_any("weights"),
        "`exposure`": spec.observation_spec.has_any("exposure"),
        "terms in formulas['sigma']": bool(spec.atoms and spec.predictors[1].design.columns),
    }
    if arguments := list(compress(is_unsupported, is_unsupported.values())):
        raise ValueError(
            f'method="variational" does not support {" or ".join(arguments)}. Use method="gibbs".'
        )
    (participation_term,), (amount_term, *_) = spec.participation.slab_terms, spec.amount.slab_terms
    atoms = spec.atoms
    if not (
        atoms
        and spec.family.name.endswith("logit")
        and isinstance(participation_term, LassoEffects)
        and isinstance(amount_term, LassoEffects)
    ):
        raise ValueError(
            'method="variational" needs the logit link, the lasso, and errors from a Dirichlet '
            'process or a single normal. For this model use method="gibbs".'
        )
    (is_positive, (x,)), (log_y, (positive_x, _)) = spec.split_parts(y, matrices)
    if len(log_y) <= (slope_count := amount_term.design.scale.size) + 1:
        raise ValueError(
            f"There are only {len(log_y)} positive values for the amount's {slope_count} slopes, "
            'too few for a normal approximation. Use method="gibbs", or fewer terms.'
        )
    participation = ParticipationPart(VariationalLasso(participation_term), x.T.copy(), is_positive)
    amount = AmountPart(
        VariationalLasso(amount_term), atoms, positive_x.T[1:].copy(), log_y - atoms.prior.mean
    )

    participation_optimum = maximize_elbo(
        participation.update_state, participation.initialize_state(), _FINE_TOLERANCE, _MAX_CYCLES
    )
    eta = x @ participation.lasso.unpack_state(participation_optimum.state).mean
    validate_no_separation(participation_term.design, x, eta, is_positive)
    amount_optimum = _optimize_amount(amount)
    validate_no_collinearity(
        participation.lasso, participation.compute_data_precision(participation_optimum.state)
    )
    validate_no_collinearity(amount.lasso, amount.compute_data_precision(amount_optimum.state))
    covariances = (
        _compute_covariance(participation, participation_optimum.state, correct),
        _compute_covariance(amount, amount_optimum.state, correct),
    )
    optima = participation_optimum, amount_optimum
    return VariationalApproximation(participation, amount, optima, covariances)


def _compute_covariance(
    part: ParticipationPart | AmountPart, state: Floats, correct: bool
) -> Floats:
    root = part.lasso.unpack_state(state).covariance_root
    if not (correct and len(root)):
        return root.T @ root
    covariance = compute_linear_response(part.update_state, state, np.linalg.norm(root, axis=0))
    if not np.isfinite(covariance).all() or np.linalg.eigvalsh(covariance)[0] <= 0:
        raise ValueError(
            f"The ELBO is too flat in the {part.lasso.term.name}'s coefficients: their "
            'linear-response covariance is not positive definite. Use method="gibbs".'
        )
    return covariance


def _optimize_amount(amount: AmountPart) -> OptimizationResult:
    """Optimise coarsely from several starts, and refine the result with the highest ELBO.

    Each start splits the sorted least-squares residuals into groups of equal size, one per atom.
    """
    centered_z = amount.z - amount.z.mean()
    slopes = np.linalg.lstsq(amount.x @ amount.x.T, amount.x @ centered_z)[0]
    residuals = np.sort(amount.z - slopes @ amount.x)
    tolerance = _COARSE_TOLERANCE * max(1, len(residuals) / 10_000)
    best, has_improved = None, True
    for atom_count in INITIAL_ATOM_COUNTS:
        if atom_count > min(amount.atoms.count, len(residuals)):
            break
        if atom_count > 5 and not has_improved:
            break
        state = amount.initialize_state(slopes, np.array_split(residuals, atom_count))
        result = maximize_elbo(amount.update_state, state, tolerance, _MAX_CYCLES)
        result = _resume_optimization(amount, result, tolerance)
        has_improved = best is None or result.elbo_trace[-1] > best.elbo_trace[-1] + 0.1
        best = result if has_improved else best
    assert best
    return _resume_optimization(amount, best, _FINE_TOLERANCE * tolerance / _COARSE_TOLERANCE)


def _resume_optimization(
    amount: AmountPart, previous: OptimizationResult, tolerance: float
) -> OptimizationResult:
    """Continue from `previous`, after sorting its atoms by size if that increases the ELBO."""
    sorted_state = amount.sort_atoms(previous.state)
    sorted_elbo, _ = amount.update_state(sorted_state)
    state = sorted_state if sorted_elbo > previous.elbo_trace[-1] else previous.state
    result = maximize_elbo(amount.update_state, state, tolerance, _MAX_CYCLES)
    return result._replace(elbo_trace=previous.elbo_trace + result.elbo_trace[1:])
