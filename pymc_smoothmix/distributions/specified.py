"""The base class of random variables whose Op stores the spec that defines them."""

from collections.abc import Callable, Sequence
from typing import Any

import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pytensor.tensor import TensorVariable


class SpecifiedRV(SymbolicRandomVariable):
    """A symbolic random variable with inputs (rng, *parameters) and outputs (next rng, draw)."""

    default_output = 1
    spec: Any

    @classmethod
    def build(
        cls,
        spec: Any,
        draw: Callable[..., Any],
        parameters: Sequence[TensorVariable],
        ndim_supp: int,
    ) -> TensorVariable:
        """Return a new random variable.

        `draw(spec, *parameters, rng=rng)` builds the graph of the outputs. `ndim_supp` is the
        number of trailing axes that the logp reduces over.
        """
        rng = pt.random.shared_rng(seed=None)
        inner_rng, *inner_parameters = (variable.type() for variable in (rng, *parameters))
        outputs = draw(spec, *inner_parameters, rng=inner_rng)
        op = cls(inputs=[inner_rng, *inner_parameters], outputs=list(outputs), ndim_supp=ndim_supp)
        op.spec = spec
        return op(rng, *parameters)

    def dist_params(self, node: Any) -> tuple[TensorVariable, ...]:
        return tuple(node.inputs[1:])

    # PyTensor merges equal Ops, and the inner graph does not determine all of `spec`.
    def __eq__(self, other: object) -> bool:
        return super().__eq__(other) and self.spec is getattr(other, "spec", None)

    def __hash__(self) -> int:
        return super().__hash__()
