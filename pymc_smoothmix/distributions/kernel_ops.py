"""PyTensor Ops that wrap kernels, so that a model's logp and the samplers run the same code."""

import warnings
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.link.numba.dispatch.basic import (
    generate_fallback_impl,
    numba_njit,
    register_funcify_and_cache_key,
)
from pytensor.tensor import TensorVariable

from pymc_smoothmix.families.numerics.evaluator import FamilyEvaluator
from pymc_smoothmix.kernels.hmm.filtering import simulate_path
from pymc_smoothmix.kernels.hmm.smoothing import compute_hmm_gradient
from pymc_smoothmix.kernels.jit.source_digest import compute_source_digest
from pymc_smoothmix.kernels.likelihood.probit import ProbitQuadrature, compute_probit_log_weights


class _KernelOp(Op):
    """An Op whose `call_kernel` maps arrays to arrays, in both the Python and Numba backends.

    `call_kernel` copies its arguments, so that the kernel always receives the memory layout for
    which it is cached. `module` is the kernel's module, whose source digest is the cache key.
    """

    __props__ = ()
    module: ClassVar[str]
    call_kernel: ClassVar[Any]

    def make_node(self, *inputs: Any) -> Apply:
        pairs = zip(inputs, self.itypes, strict=True)
        cast_inputs = [
            pt.as_tensor(value).astype(tensor_type.dtype) for value, tensor_type in pairs
        ]
        return Apply(self, cast_inputs, [tensor_type() for tensor_type in self.otypes])

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], outputs: Any) -> None:
        results = type(self).call_kernel(*inputs)
        for storage, result in zip(
            outputs, results if len(outputs) > 1 else [results], strict=True
        ):
            storage[0] = result


@register_funcify_and_cache_key(_KernelOp)
def _funcify_kernel_op(op: _KernelOp, **kwargs: Any) -> tuple[Any, str]:
    return numba_njit(type(op).call_kernel), f"{op}_{compute_source_digest(op.module)}"


class MarkovLogLikelihood(_KernelOp):
    """The marginal log-likelihood of a hidden Markov model, by the forward algorithm.

    The inputs are the log emission densities (history, step), the series starts (step,), the
    transition matrices and the initial probabilities. The outputs are log p(y) (1,) and its
    gradients with respect to the three real inputs; see `compute_hmm_gradient`.
    """

    module = "pymc_smoothmix.kernels.hmm.smoothing"
    itypes = (pt.dmatrix, pt.lvector, pt.dtensor3, pt.dmatrix)
    otypes = (pt.dvector, pt.dmatrix, pt.dtensor3, pt.dmatrix)

    @staticmethod
    def call_kernel(log_emission: Any, series_starts: Any, transition: Any, initial: Any) -> Any:
        return compute_hmm_gradient(
            log_emission.copy(), series_starts.copy(), transition.copy(), initial.copy()
        )

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[i != 1, False, False, False] for i in range(4)]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[TensorVariable]:
        emission_gradient, transition_gradient, initial_gradient = (
            cotangents[0][0] * output for output in outputs[1:]
        )
        return [emission_gradient, DisconnectedType()(), transition_gradient, initial_gradient]


class MarkovPath(_KernelOp):
    """A state path (step,) of a Markov chain, by inverse transform sampling.

    The inputs are uniform variates (step,), the series starts (step,), the transition matrices and
    the initial probabilities.
    """

    module = "pymc_smoothmix.kernels.hmm.filtering"
    itypes = (pt.dvector, pt.lvector, pt.dtensor3, pt.dmatrix)
    otypes = (pt.lvector,)

    @staticmethod
    def call_kernel(uniforms: Any, series_starts: Any, transition: Any, initial: Any) -> Any:
        return simulate_path(
            uniforms.copy(), series_starts.copy(), transition.copy(), initial.copy()
        )


class Quantile(Op):
    """A family's quantile function, for the distributions that PyTensor cannot sample.

    The inputs are the probability levels (row,) and the evaluator's input fields (field, row).
    """

    __props__ = ("evaluator",)

    def __init__(self, evaluator: FamilyEvaluator) -> None:
        self.evaluator = evaluator

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, list(inputs), [pt.dvector()])

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], outputs: Any) -> None:
        outputs[0][0] = self.evaluator.compute_quantile(*inputs)


@register_funcify_and_cache_key(Quantile)
def _funcify_quantile(op: Quantile, node: Apply, **kwargs: Any) -> tuple[Any, None]:
    # The warning about object mode does not apply, because `perform` calls compiled kernels.
    with warnings.catch_warnings(action="ignore"):
        return generate_fallback_impl(op, node), None


class ProbitLogWeights(_KernelOp):
    """The log weights of a multinomial probit gate.

    The inputs are η (component, row) and the arrays of a `ProbitQuadrature`. The outputs are
    log ω (component, row) and the Jacobian ∂log ω_k/∂η_l (k, l, row).
    """

    module = "pymc_smoothmix.kernels.likelihood.probit"
    itypes = (pt.dmatrix, pt.dmatrix, pt.dmatrix)
    otypes = (pt.dmatrix, pt.dtensor3)

    @staticmethod
    def call_kernel(eta: Any, nodes: Any, spline: Any) -> Any:
        return compute_probit_log_weights(
            ProbitQuadrature(nodes.copy(), spline.copy()), eta.copy(), True
        )

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[i == 0, False] for i in range(3)]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[TensorVariable]:
        eta_gradient = (cotangents[0][:, None] * outputs[1]).sum(axis=0)
        return [eta_gradient, DisconnectedType()(), DisconnectedType()()]
