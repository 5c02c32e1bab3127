"""One chain's link to the factors and constraints that a user's model puts on the coefficients."""

from collections.abc import Callable

import numpy as np

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.inference.callback import BufferCallback
from pymc_smoothmix.inference.samplers.slab_variables import SlabVariables
from pymc_smoothmix.kernels.jit.native import BoundFunction
from pymc_smoothmix.kernels.likelihood.buffered import BufferedLikelihood
from pymc_smoothmix.kernels.likelihood.external import (
    ARGUMENT,
    GRADIENT,
    LOG_DENSITY,
    Constraints,
    CoupledLikelihood,
    CoupledRows,
    ExternalFactor,
    compute_coupled_likelihood,
    evaluate_coupled_rows,
)


class Coupling:
    """`evaluate` maps the flat coefficients to the factors' log density and its gradient."""

    def __init__(
        self, evaluate: Callable[[Floats], list[Floats]] | None, constraints: Constraints
    ) -> None:
        buffer = np.zeros((3, constraints.readouts.shape[1]))
        argument = buffer[ARGUMENT]

        def fill_buffer() -> None:
            assert evaluate
            buffer[LOG_DENSITY], buffer[GRADIENT] = evaluate(argument)

        self._callback = BufferCallback(fill_buffer, buffer)
        self.constraints, self.errors = constraints, self._callback.errors
        self._factor = ExternalFactor(self._callback.address if evaluate else 0, buffer)

    def wrap_likelihood(self, mixture: BufferedLikelihood) -> BufferedLikelihood:
        value, gradient = np.zeros((2, len(mixture.value)))
        context = CoupledLikelihood(mixture, self._factor, self.constraints, value, gradient)
        function = compute_coupled_likelihood.bind(context)
        return BufferedLikelihood(function, value, gradient, mixture.requested.copy())

    def wrap_rows(
        self, function: BoundFunction, variables: SlabVariables, predictor: int, change: Floats
    ) -> BoundFunction:
        """Add the factors to `evaluate_rows`, which reads `change` (component, column)."""
        layout = variables.layout
        predictors, sets, columns = layout.coefficient_indices.T
        to_components = np.zeros((*change.shape, len(sets)))
        multipliers = layout.prior.sharing_matrix[predictor][:, sets] * (predictors == predictor)
        to_components[:, columns, np.arange(len(sets))] = multipliers
        # Zeros and ones must be exact, since a factor may test whether a coefficient is 0.
        is_member, to_sets = predictors == predictor, np.zeros((len(sets), change.size))
        matrix = to_components.reshape(change.size, -1)[:, is_member]
        to_sets[is_member] = np.linalg.lstsq(matrix.T @ matrix, matrix.T)[0].round(14)
        arrays = layout.flat_index, layout.slab.indicator_index, variables.included, change.ravel()
        return evaluate_coupled_rows.bind(
            CoupledRows(function, self._factor, variables.value.ravel(), *arrays, to_sets)
        )
