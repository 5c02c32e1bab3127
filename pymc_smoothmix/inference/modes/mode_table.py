"""Writes the known modes to the arrays that the joint moves read; see `kernels/joint/modes.py`."""

from functools import cached_property

import numpy as np
from scipy.special import softmax

from pymc_smoothmix.inference.modes.laplace import (
    Mode,
    fit_gaussian_approximation,
    make_positive_definite,
)
from pymc_smoothmix.inference.modes.permutations import build_permutations, get_relabelling_matrix
from pymc_smoothmix.inference.samplers.joint_posterior import JointPosterior
from pymc_smoothmix.inference.samplers.sampler import Sampler
from pymc_smoothmix.kernels.chain import compose_moves
from pymc_smoothmix.kernels.joint.modes import (
    KnownModes,
    ModeAssignment,
    ModeTable,
    compute_mode_probabilities,
)

MAX_MODES = 16


class ModeTableWriter:
    """Owns `known_modes`, which changes during warm-up only.

    The table holds every mode under every permutation of the labels, so a mode that was found under
    two of them is not counted twice.
    """

    def __init__(self, sampler: Sampler, joint: JointPosterior) -> None:
        self._has_exchangeable_likelihood = sampler.has_exchangeable_likelihood
        self._rng, self._joint, size = sampler.rng, joint, len(joint.flat_index)
        self._modes: list[Mode] = []
        permutations = build_permutations(
            sampler.spec, joint.coefficient_indices, joint.sharing_matrix
        )
        self.supports_jumps = sampler.has_stable_modes and len(permutations.to_components) > 1
        capacity = MAX_MODES if self.supports_jumps else 1
        shape = capacity, *permutations.to_components.shape[:2]
        table = ModeTable(
            counts=np.zeros(2, dtype=np.int64),
            included=np.zeros((capacity, size), dtype=bool),
            value=np.zeros((capacity, size)),
            gradient=np.zeros((capacity, size)),
            curvature=np.zeros((capacity, size, size)),
            component_means=np.zeros(shape),
            component_variances=np.ones(shape),
            log_determinants=np.zeros(shape[:2]),
            proposal_probabilities=np.zeros(capacity),
            unvisited_masses=np.zeros(capacity),
        )
        buffers = np.zeros(size), np.zeros(capacity * len(permutations.orders))
        function = (
            compute_mode_probabilities.bind((table, permutations, *buffers))
            if self.supports_jumps
            else compose_moves()
        )
        self.known_modes = KnownModes(table, permutations, ModeAssignment(function, *buffers))

    @property
    def has_jumps(self) -> bool:
        return bool(self.known_modes.table.counts[1] > 1)

    @cached_property
    def _has_exchangeable_prior(self) -> bool:
        """If the prior is not exchangeable, the permutations of one mode differ in mass."""
        permutations, precision = self.known_modes.permutations, self._joint.slab.precision
        scales = np.sqrt(np.outer(np.diag(precision), np.diag(precision)))
        # The transpositions generate all permutations.
        for index in np.flatnonzero(
            (permutations.orders != permutations.orders[0]).sum(axis=1) == 2
        ):
            matrix = get_relabelling_matrix(permutations, int(index))
            if not np.allclose(matrix.T @ precision @ matrix / scales, precision / scales):
                return False
        return True

    def write(self, modes: list[Mode]) -> None:
        """Replace the table's contents by `modes`, which are in decreasing order of mass."""
        table, permutations, _ = self.known_modes
        for mode, mass in zip(
            self._modes if self.has_jumps else [], table.unvisited_masses, strict=False
        ):
            mode.is_visited |= mass == 0
        has_jumps = self.supports_jumps and not (
            len(modes) == 1 and self._has_exchangeable_likelihood and self._has_exchangeable_prior
        )
        has_jumps &= len(modes) * len(permutations.orders) > 1
        self._modes = modes = list(modes if has_jumps else modes[:1])
        table.counts[...] = len(modes), len(modes) * len(permutations.orders) if has_jumps else 1
        if not has_jumps:
            table.curvature[0] = modes[0].curvature
            return
        for index, mode in enumerate(modes):
            if not mode.is_fitted_to_bulk:
                fit_gaussian_approximation(self._rng, self._joint, mode)
            self._write_mode(index, mode)
        log_masses = np.array([mode.log_mass for mode in modes]).clip(-1e300)
        # Laplace's estimates are rough, so minor modes are proposed more often than they imply.
        table.proposal_probabilities[: len(modes)] = softmax(log_masses / 2)
        is_unvisited = [not mode.is_visited for mode in modes]
        table.unvisited_masses[: len(modes)] = softmax(log_masses) * is_unvisited

    def _write_mode(self, index: int, mode: Mode) -> None:
        table, to_components = self.known_modes.table, self.known_modes.permutations.to_components
        table.included[index], table.value[index] = mode.included, mode.value
        table.gradient[index], table.curvature[index] = mode.gradient, mode.curvature
        covariance = np.linalg.inv(mode.curvature + self._joint.slab.precision)
        variances = ((to_components @ covariance) * to_components).sum(axis=-1)
        variances = np.where(variances > 0, variances, 1.0)  # a column that no coefficient affects
        table.component_means[index] = to_components @ mode.value
        table.component_variances[index] = variances
        table.log_determinants[index] = np.log(variances).sum(axis=-1)

    def update_curvature(self) -> None:
        """Set the curvature of the nearest mode to the mean over the later draws near it."""
        joint, mode, (_, permutations, assignment) = self._joint, self._modes[0], self.known_modes
        if not np.isfinite(curvature := joint.compute_curvature()).all():
            return
        if self.has_jumps:
            assignment.value[...] = joint.get_coefficients()
            nearest = int(assignment.probabilities[: int(assignment.function())].argmax())
            index, permutation = divmod(nearest, len(permutations.orders))
            mode, matrix = self._modes[index], get_relabelling_matrix(permutations, permutation)
            curvature = matrix.T @ curvature @ matrix
        mode.sampled_curvatures.append(curvature)
        curvatures = [mode.curvature, *mode.sampled_curvatures]
        mean = np.mean(curvatures[len(curvatures) // 3 :], axis=0)
        mode.curvature = make_positive_definite(mean, np.diag(joint.slab.precision))
        self.write(self._modes)
