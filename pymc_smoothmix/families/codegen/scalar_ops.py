"""Scalar Ops that have a meaning only in generated source."""

from typing import Any

import pytensor.scalar as ps


class GeneratedCall(ps.ScalarOp):
    """A call to the function in the generated module `module_name`. PyTensor cannot evaluate it."""

    nin, nout = -1, 1

    def __init__(self, module_name: str) -> None:
        self.name = module_name

    def output_types(self, types: Any) -> list[Any]:
        return [ps.float64]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, GeneratedCall) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)


class FastBetaInc(ps.math.BetaInc):
    """An incomplete beta function that vectorises, but is NaN for some arguments."""


class FastGammaInc(ps.math.GammaInc):
    """An incomplete gamma function that vectorises, but is NaN for some arguments."""
