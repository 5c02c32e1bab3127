"""The evidence Z = Σ_γ ∫ p(y | θ, γ)·p(θ, γ) dθ, over all labellings and indicators γ.

The relabellings T_k of a draw have one likelihood, so the integral is taken over one representative
x of each such set: the one with the largest proposal density q. On the representatives,

    the proposal is Σ_k q(T_k x),    and the target is Σ_k p(y | x)·p(T_k x).

Each labelling k is a stratum of the bridge. So it does not matter how often the chains visit it,
and under an exchangeable prior they need not visit it at all.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.inference.blas import limit_blas_threads
from pymc_smoothmix.inference.modes.labellings import MAX_LABELLINGS, Values, list_labellings
from pymc_smoothmix.posterior.draws import PosteriorDraws
from pymc_smoothmix.posterior.evidence.bridge import BridgeEstimate, solve_bridge
from pymc_smoothmix.posterior.evidence.proposal import AutoregressiveProposal
from pymc_smoothmix.posterior.evidence.space import ParameterSpace
from pymc_smoothmix.prediction.thinning import select_evenly_spaced

MAX_COORDINATES = 500
MIN_CHAIN_LENGTH, MIN_DRAWS = 20, 200
MIN_OVERLAP_COUNT = 15.0
MAX_UNVISITED_FRACTION = 0.01

_MAX_DRAWS_PER_HALF = 8000
_SYMMETRY_CHECK_DRAWS = 24
_RELABELLING_PASSES = 2


class EvidenceError(ValueError):
    """The evidence cannot be estimated from these draws."""


@dataclass(frozen=True)
class LogEvidence:
    """An estimate of the log marginal likelihood, log p(y).

    Attributes
    ----------
    value : float
        The estimate.
    se : float
        Its Monte Carlo standard error.
    failure_reason : str or None
        Why `value` and `se` cannot be trusted, or None if they can.
    """

    value: float
    se: float
    failure_reason: str | None = None

    @property
    def ok(self) -> bool:
        """Whether the estimate can be trusted."""
        return self.failure_reason is None

    def __repr__(self) -> str:
        suffix = "" if self.ok else f". NOT reliable: {self.failure_reason}"
        return f"Log evidence {self.value:.2f} (se {self.se:.2g}){suffix}"


def _find_refusal_reason(draws: PosteriorDraws) -> str | None:
    """Return why the evidence cannot be estimated from `draws`, or None if it can."""
    spec, chain_length = draws.spec, draws.draw_count // draws.chain_count
    if spec.component_count > 1 and not spec.mixing.has_identified_components:
        return (
            "the atoms of a Dirichlet process have no labels that could be matched across draws. "
            "Compare by LOO or cross-validation"
        )
    if spec.observation_spec.is_survey:
        return "`survey_weights` give a weighted likelihood, which is no density of y. Use LOO"
    if draws.is_variational:
        return "a variational fit has no posterior draws. `fit.elbo` is a lower bound"
    if modification := draws.view.find_modification():
        return f"{modification}. It needs a model that its factory returned unmodified"
    if chain_length < MIN_CHAIN_LENGTH or draws.draw_count < MIN_DRAWS:
        return (
            f"the fit has {draws.chain_count} chain(s) of {chain_length} draws. It needs "
            f"{MIN_DRAWS} draws, and {MIN_CHAIN_LENGTH} in each chain"
        )
    posterior = draws.raw_idata["posterior"]
    size = sum(posterior[rv.name].size for rv in draws.view.variables.values()) // draws.draw_count
    if size > MAX_COORDINATES:
        return (
            f"the model has {size:,} free values, group effects and indicators included, and the "
            f"limit is {MAX_COORDINATES}. Compare by LOO or cross-validation"
        )
    if len(list_labellings(spec)) > MAX_LABELLINGS:
        return (
            f"its {spec.component_count} components have more than {MAX_LABELLINGS} labellings. "
            "Compare by LOO or cross-validation"
        )
    return None


def estimate_log_evidence(
    draws: PosteriorDraws, is_converged: bool, rng: np.random.Generator
) -> LogEvidence:
    """Return the result of `Fit.estimate_log_evidence`, without its warning."""
    if reason := _find_refusal_reason(draws):
        raise EvidenceError(f"The evidence cannot be estimated, because {reason}.")
    # Far in the proposal's tails a density can overflow, and then counts as 0.
    with limit_blas_threads(), np.errstate(all="ignore"):
        space, labellings = ParameterSpace(draws), list_labellings(draws.spec)
        check_values = space.read_values(
            select_evenly_spaced(draws.draw_count, _SYMMETRY_CHECK_DRAWS)
        )
        symmetries = space.permuter.select_symmetries(check_values, labellings, rng)
        estimate = _bridge_draws(draws, space, symmetries, rng)

    reason = None
    if not is_converged:
        reason = "the chains have not converged, so they may miss a mode. See `fit.diagnose()`."
    elif len(symmetries) < len(labellings):
        reason = (
            f"only {len(symmetries)} of the {len(labellings)} labellings map the model onto "
            "itself, as when terms are selected relative to component 0, so the others count only "
            "if the chains visited them. Use the default priors, or select=False."
        )
    elif not (estimate.overlap_count >= MIN_OVERLAP_COUNT and np.isfinite(estimate.se)):
        reason = (
            f"the proposal overlaps the posterior in {estimate.overlap_count:.1f} effective draws, "
            f"and needs {MIN_OVERLAP_COUNT:.0f}. Fit the model with more `draws`."
        )
    elif estimate.unvisited_fraction > MAX_UNVISITED_FRACTION:
        reason = (
            f"the prior is not exchangeable, and about {estimate.unvisited_fraction:.0%} of the "
            "posterior is in labellings that no chain visited. Fit the model with more `chains`."
        )
    return LogEvidence(estimate.value, estimate.se, reason)


def _bridge_draws(
    draws: PosteriorDraws, space: ParameterSpace, labellings: Ints, rng: np.random.Generator
) -> BridgeEstimate:
    """Fit the proposal to the first half of each chain, and bridge it to the second half."""
    chains = np.arange(draws.draw_count).reshape(draws.chain_count, -1)
    length = max(_MAX_DRAWS_PER_HALF // draws.chain_count, MIN_CHAIN_LENGTH)
    first_half, second_half = (
        half[:, select_evenly_spaced(half.shape[1], length)]
        for half in np.array_split(chains, 2, axis=1)
    )
    used_values = space.read_values(np.append(first_half, second_half))
    if not np.isfinite(space.to_points(used_values)).all():
        raise EvidenceError(
            "The evidence cannot be estimated, because a scale or a probability is 0 or not "
            "finite in some draws. If its prior has a concentration far below 1, increase that."
        )
    proposal = _fit_proposal(draws, space, first_half.ravel(), labellings)
    proposal_points = proposal.draw(2 * second_half.size, rng)
    chain_values = space.read_values(second_half.ravel())
    proposal_values = space.to_values(proposal_points)
    values = {
        name: np.concatenate([chain_values[name], proposal_values[name]]) for name in chain_values
    }
    log_likelihood = np.append(
        draws.log_likelihood.values.ravel()[second_half.ravel()],
        space.compute_log_likelihood(proposal_values),
    )

    log_proposals = _evaluate_labellings(proposal.compute_log_density, space, values, labellings)
    log_priors, strata = _compute_stratum_priors(
        space, values, labellings, log_proposals.argmax(axis=1)
    )
    ratios = log_priors + (log_likelihood - logsumexp(log_proposals, axis=1))[:, None]
    chain_ratios, proposal_ratios = np.split(ratios, [second_half.size])
    return solve_bridge(
        chain_ratios.reshape(*second_half.shape, -1),
        strata[: second_half.size].reshape(second_half.shape),
        np.where(proposal_ratios < np.inf, proposal_ratios, -np.inf),
    )


def _fit_proposal(
    draws: PosteriorDraws, space: ParameterSpace, indices: Ints, labellings: Ints
) -> AutoregressiveProposal:
    """Fit the proposal to the draws `indices`, in one labelling."""
    values, labels = space.read_values(indices), draws.component_labels[indices]
    # The summary's labels depend only on the likelihood. Where they are ambiguous, as for an empty
    # component, the proposal's own density gives a more compact set of draws.
    choices = (labels[:, None] == labellings).sum(axis=2).argmax(axis=1)
    for iteration in range(_RELABELLING_PASSES + 1):
        points = _relabel(space, values, labellings, choices)
        proposal = AutoregressiveProposal(
            points, space.indicator_count, space.hyperparameter_count, space.find_active
        )
        if iteration == _RELABELLING_PASSES or len(labellings) == 1:
            break
        log_densities = _evaluate_labellings(
            proposal.compute_log_density, space, values, labellings
        )
        previous, choices = choices, log_densities.argmax(axis=1)
        if (previous != choices).mean() < 0.01:
            break
    return proposal


def _compute_stratum_priors(
    space: ParameterSpace, values: Values, labellings: Ints, choices: Ints
) -> tuple[Floats, Ints]:
    """Return log p(T_k x) (draw, stratum) and each draw's stratum, for x = T_choice(draw).

    An exchangeable prior needs only one stratum, which holds the sum over the labellings.
    """
    indices = select_evenly_spaced(len(choices), _SYMMETRY_CHECK_DRAWS)
    sample = {name: array[indices] for name, array in values.items()}
    log_priors = _evaluate_labellings(space.compute_log_prior, space, sample, labellings)
    if np.allclose(log_priors, log_priors[:, :1], rtol=0, atol=1e-6):
        log_prior = space.compute_log_prior(space.to_points(values)) + np.log(len(labellings))
        return log_prior[:, None], np.zeros_like(choices)
    representatives = space.to_values(_relabel(space, values, labellings, choices))
    inverses = (np.argsort(labellings)[:, None] == labellings).all(axis=2).argmax(axis=1)
    log_priors = _evaluate_labellings(space.compute_log_prior, space, representatives, labellings)
    return log_priors, inverses[choices]


def _evaluate_labellings(
    log_density: Callable[[Floats], Floats], space: ParameterSpace, values: Values, labellings: Ints
) -> Floats:
    """Return `log_density` (draw, labelling) at every relabelling of `values`."""
    points = (space.to_points(space.permuter.permute(values, labels)) for labels in labellings)
    return np.column_stack([log_density(batch) for batch in points])


def _relabel(space: ParameterSpace, values: Values, labellings: Ints, choices: Ints) -> Floats:
    """Return the points (draw, coordinate) of `values`, each in the labelling `choices` (draw,)."""
    points = np.empty((len(choices), space.size))
    for choice in np.unique(choices):
        selected = {name: array[choices == choice] for name, array in values.items()}
        points[choices == choice] = space.to_points(
            space.permuter.permute(selected, labellings[choice])
        )
    return points
