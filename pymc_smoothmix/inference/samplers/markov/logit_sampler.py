"""The sampler of a Markov mixture with logit transitions: joint moves, with the states summed out.

An autoregression couples the states' means across rows, so the model has no blocks that are
independent given the states.
"""

import numpy as np

from pymc_smoothmix.array_types import Ints
from pymc_smoothmix.data.time_series import SequenceIndex
from pymc_smoothmix.families.codegen.family_kernels import compile_gradient_kernel
from pymc_smoothmix.inference.samplers.kernel_data import build_kernel_data
from pymc_smoothmix.inference.samplers.layout import PriorLayout
from pymc_smoothmix.inference.samplers.sampler import MAX_JOINT_COEFFICIENTS, Sampler, TrainingRows
from pymc_smoothmix.inference.samplers.slab_variables import SlabVariables
from pymc_smoothmix.inference.samplers.state import ChainState
from pymc_smoothmix.kernels.chain import compose_moves
from pymc_smoothmix.kernels.hmm.initial_distribution import (
    InitialDistribution,
    update_initial_distribution,
)
from pymc_smoothmix.kernels.hmm.likelihood import MarkovLikelihood, compute_markov_likelihood
from pymc_smoothmix.kernels.likelihood.buffered import BufferedLikelihood
from pymc_smoothmix.memory import check_memory
from pymc_smoothmix.model.mixing.logit_markov import LogitMarkovMixing
from pymc_smoothmix.model.spec import ModelSpec

_ALLOCATION_PENALTY = 4.0  # on the log emission of a state other than a row's initial one


def build_logit_markov_sampler(
    spec: ModelSpec,
    mixing: LogitMarkovMixing,
    rows: TrainingRows,
    sequence_index: SequenceIndex,
    rng: np.random.Generator,
) -> Sampler:
    mixing.validate_sequence_index(sequence_index)
    rows, state = rows.reorder(np.argsort(sequence_index.row_steps)), ChainState()
    layout = PriorLayout(spec.slab_terms, len(spec.slab_terms), mixing.state_count**2)
    if (size := len(layout.flat_index)) > MAX_JOINT_COEFFICIENTS:
        raise ValueError(
            f"With `transition` or `autoregressive` the limit is {MAX_JOINT_COEFFICIENTS} "
            f"coefficients, and the model has {size:,}. Use fewer states or terms."
        )
    variables = SlabVariables(rng, layout, state)
    model = _create_likelihood(spec, mixing, rows, sequence_index.series_starts, layout)
    buffers = np.zeros(size), np.zeros(size)
    function = compute_markov_likelihood.bind((model, *buffers))
    likelihood = BufferedLikelihood(function, *buffers, np.arange(size))
    joint = variables.build_joint_posterior(spec, state, likelihood)
    prior_moves = variables.prior_moves
    if prior := mixing.probability_priors.get("initial"):
        state.add_variables([prior], {prior.name: model.initial})
        arrays = layout.slab.indicator_index, model.initial_posterior, prior.concentration
        context = InitialDistribution(rng, likelihood, joint.state, *arrays, model.initial)
        prior_moves = [*prior_moves, update_initial_distribution.bind(context)]

    def initialize(allocation: Ints) -> None:
        variables.included[...] = True
        is_other_state = np.arange(mixing.state_count)[:, None] != allocation
        for penalty in _ALLOCATION_PENALTY, 0.0:
            model.log_state_weights[...] = -penalty * is_other_state
            joint.maximize()

    return Sampler(
        spec=spec,
        rows=rows,
        rng=rng,
        state=state,
        sweep=compose_moves(),
        tune_count=300,
        prior_moves=prior_moves,
        joint=joint,
        initialize=initialize,
        compute_log_likelihood=lambda: joint.evaluate_likelihood(joint.get_coefficients())[0],
        location_names=variables.coefficient_names,
        search_functions=[*variables.search_functions, function],
    )


def _create_likelihood(
    spec: ModelSpec,
    mixing: LogitMarkovMixing,
    rows: TrainingRows,
    series_start: Ints,
    layout: PriorLayout,
) -> MarkovLikelihood:
    (y, matrices, row_steps), state_count = rows, mixing.state_count
    assert row_steps is not None
    history_count, parameter_count = len(mixing.history_states), len(spec.family.parameters)
    check_memory(
        (parameter_count + 4) * history_count * len(series_start),
        f"A filter over {history_count} histories of states",
        "Use fewer states or lags.",
    )
    lagged = spec.observation_spec.split_matrices(matrices)[1].lagged_design
    conversion = mixing.location.unit_conversion
    lagged = np.empty((len(y), 0)) if lagged is None else lagged
    lagged = lagged.reshape(len(y), mixing.order, len(conversion)) @ conversion
    return MarkovLikelihood(
        data=build_kernel_data(spec, y, matrices)[0],
        address=compile_gradient_kernel(spec.components.sampler_family, False),
        sharing_matrix=layout.prior.sharing_matrix,
        coefficient_indices=layout.coefficient_indices,
        column_counts=np.array([len(predictor.labels) for predictor in spec.predictors]),
        lagged_design=lagged.transpose(1, 2, 0).copy(),
        history_states=mixing.history_states,
        row_steps=row_steps,
        series_start=series_start.copy(),
        initial=np.ones(state_count * ("initial" in mixing.probability_priors)),
        log_state_weights=np.zeros((state_count, len(y))),
        scores=np.zeros((parameter_count, history_count, len(y))),
        deviations=np.zeros((mixing.order, state_count, len(y))),
        emission=np.ones((history_count, len(series_start))),
        initial_posterior=np.zeros((series_start.max() + 1, state_count)),
    )
