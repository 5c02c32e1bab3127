"""Exchanges values between one chain and the other variables of a user's model."""

import numpy as np

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.inference.samplers.coupling import Coupling
from pymc_smoothmix.inference.samplers.expert_blocks import ExpertBlocks
from pymc_smoothmix.inference.samplers.sampler import Sampler
from pymc_smoothmix.inference.steps.markov_blanket import MarkovBlanket
from pymc_smoothmix.kernels.likelihood.external import apply_constraints

type Point = dict[str, np.ndarray]


class BlanketLink:
    """Build the chain's blocks with `coupling`, and then call `connect`."""

    def __init__(self, blanket: MarkovBlanket) -> None:
        self._blanket, self._arguments = blanket, list[np.ndarray]()
        self._all_constraints = blanket.fixed.join(blanket.free).build_constraints()
        self.coupling: Coupling | None = None
        if blanket.factor:
            # A compiled function is not thread-safe, so each chain has a copy.
            function, arguments = blanket.factor.function.copy(), self._arguments
            function.trust_input = True
            constraints = blanket.fixed.build_constraints()
            self.coupling = Coupling(lambda value: function(value, *arguments), constraints)
        elif blanket.fixed.tensors:
            self.coupling = Coupling(None, blanket.fixed.build_constraints())

    def connect(self, blocks: ExpertBlocks, sampler: Sampler) -> None:
        self._blocks, self._sampler = blocks, sampler

    def load(self, point: Point) -> None:
        """Condition the chain on the other variables in `point`, after setting its own values."""
        blanket, sampler = self._blanket, self._sampler
        values, *offsets = blanket.inputs(point)
        if blanket.factor:
            self._arguments[:] = blanket.factor.read_arguments(point)
        if self.coupling:
            self.coupling.constraints.values[...] = values[: len(blanket.fixed.slots)]
        self._blocks.set_offsets(offsets)
        if len(slots := blanket.free.slots):
            is_default, self._all_constraints.values[...] = not sampler.has_initial_values, values
            self._write(slots, apply_constraints(self._all_constraints, self._read())[slots])
            if is_default:
                sampler.record_default_values()
        sampler.state.reload()

    def store(self, point: Point) -> Point:
        """Return the user's variables that the chain has moved, and redraw what they replace."""
        blanket, slots = self._blanket, self._blanket.free.slots
        if not blanket.free_values:
            return {}
        assert self.coupling
        coefficients = apply_constraints(self.coupling.constraints, self._read())
        values, slab = blanket.free_values(point, coefficients), blanket.layout.slab
        sd = np.diag(slab.precision)[slots] ** -0.5
        self._write(slots, self._sampler.rng.normal(slab.mean[slots], sd))
        return {
            variable.name: np.array(value)
            for variable, value in zip(blanket.free_variables, values, strict=True)
        }

    def _read(self) -> Floats:
        assert self._sampler.joint
        return self._sampler.joint.get_coefficients()

    def _write(self, slots: np.ndarray, values: Floats) -> None:
        self._blocks.variables.value.flat[self._blanket.layout.flat_index[slots]] = values
