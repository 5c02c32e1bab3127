"""The subclass of `PosteriorDraws` for each mixing distribution, and the dispatch between them."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, singledispatch

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.data.time_series import SequenceIndex
from pymc_smoothmix.distributions.inspection import view_mixture
from pymc_smoothmix.model.atom_regression import AtomRegressionSpec
from pymc_smoothmix.model.mixing.base import Mixing
from pymc_smoothmix.model.mixing.logit_markov import LogitMarkovMixing
from pymc_smoothmix.model.mixing.markov import MarkovMixing
from pymc_smoothmix.model.mixing.panel import PanelMixing
from pymc_smoothmix.model.mixing.stationary import compute_stationary_distribution
from pymc_smoothmix.model.mixing.stick_breaking import StickBreaking
from pymc_smoothmix.model.parameters import Parameters
from pymc_smoothmix.model.two_part import TwoPartSpec
from pymc_smoothmix.posterior.coefficients import build_coefficient_dataset
from pymc_smoothmix.posterior.data_arrays import to_one_chain
from pymc_smoothmix.posterior.draws import PosteriorDraws
from pymc_smoothmix.prediction.mixtures.atoms import AtomMixture
from pymc_smoothmix.prediction.mixtures.markov import MarkovMixture, StationaryMixture
from pymc_smoothmix.prediction.mixtures.panel import GroupMixture, PanelMixture
from pymc_smoothmix.prediction.mixtures.posterior import PosteriorMixture
from pymc_smoothmix.prediction.mixtures.two_part import TwoPartMixture
from pymc_smoothmix.prediction.residuals import ResidualPosterior


class MarkovDraws(PosteriorDraws):
    """Draws of a model whose states follow a hidden Markov chain."""

    def _build_training_mixture(
        self, matrices: list[Floats], sequence_index: SequenceIndex | None
    ) -> PosteriorMixture:
        assert sequence_index is not None
        mixture = self.build_mixture(matrices)
        return MarkovMixture(mixture, self.y, sequence_index)

    def _build_marginal_mixture(self, matrices: list[Floats]) -> PosteriorMixture:
        parameters = self.parameters
        stationary = compute_stationary_distribution(parameters.transition, self.spec.state_count)
        weight = stationary[..., None]
        if parameters.weight is not None:
            weight = weight * parameters.weight
        return PosteriorMixture(self.spec, parameters._replace(weight=weight), matrices)


class LogitMarkovDraws(MarkovDraws):
    """Draws of a Markov model whose transitions may differ between rows."""

    def _build_marginal_mixture(self, matrices: list[Floats]) -> PosteriorMixture:
        return StationaryMixture(self.spec, self.parameters, matrices)


class PanelDraws(PosteriorDraws):
    """Draws of a panel model, in which all rows of a group belong to one component.

    `group_mixture` has one row for each training group.
    """

    group_mixture: GroupMixture

    def _build_training_mixture(
        self, matrices: list[Floats], sequence_index: SequenceIndex | None
    ) -> PosteriorMixture:
        self.group_mixture = GroupMixture(super().build_mixture(matrices), self.y)
        return self.build_mixture(matrices)

    def build_mixture(self, matrices: list[Floats]) -> PosteriorMixture:
        return PanelMixture(super().build_mixture(matrices), self.group_mixture)

    def validate_predictable(self) -> None:
        if not self.spec.observation_spec.has_groups(self.group_mixture.group_codes):
            raise ValueError(
                "These draws were fitted to groups from `set_data`, whose labels the model does "
                "not record. Build a new model on those rows."
            )

    @property
    def unit_mixture(self) -> PosteriorMixture:
        return self.group_mixture

    @property
    def unit_y(self) -> Floats:
        return self.group_mixture.mean_y

    @property
    def unit_index(self) -> pd.Index:
        return self.spec.observation_spec.get_group_labels(self.group_mixture.group_codes)

    @property
    def unit_coordinate(self) -> np.ndarray:
        return np.asarray(self.unit_index)


class AtomDraws(PosteriorDraws):
    """Draws of a regression, or a two-part model, with Dirichlet-process or normal errors.

    `residuals` is the posterior of that error distribution. Its atoms are not identified, so they
    are reported as one component.
    """

    residuals: ResidualPosterior

    def _build_training_mixture(
        self, matrices: list[Floats], sequence_index: SequenceIndex | None
    ) -> PosteriorMixture:
        assert isinstance(self.spec, TwoPartSpec | AtomRegressionSpec)
        row_counts = self.get_variational_result("atom_rows")
        self.residuals = ResidualPosterior(self.spec, self.parameters, self.y, matrices, row_counts)
        return self.build_mixture(matrices)

    def build_mixture(self, matrices: list[Floats]) -> AtomMixture:
        return self.mixture_class(self.residuals, matrices)

    @property
    def mixture_class(self) -> type[AtomMixture]:
        return TwoPartMixture if isinstance(self.spec, TwoPartSpec) else AtomMixture

    def _build_marginal_mixture(self, matrices: list[Floats]) -> PosteriorMixture:
        return self.build_mixture(matrices).restrict_for_moments()

    @cached_property
    def coefficients(self) -> xr.Dataset:
        return self._collapse_atoms(self.residuals, self.to_data_array)

    def compute_prior_coefficients(self, prior: Parameters, rng: np.random.Generator) -> xr.Dataset:
        """The atoms are occupied by as many observations as in the data, allocated a priori."""
        weights = replace(self.residuals, parameters=prior).atoms[0]
        counts = rng.multinomial(round(self.spec.parts[-1].data.observation_count), weights)
        residuals = replace(
            self.residuals, parameters=prior, recorded_row_counts=counts.astype(float)
        )
        return self._collapse_atoms(residuals, to_one_chain)

    def _collapse_atoms(self, residuals: ResidualPosterior, to_data_array: Callable) -> xr.Dataset:
        groups = residuals.parameters.groups
        collapsed = Parameters(residuals.collapse_atoms(), None, None, None, groups)
        return build_coefficient_dataset(self.spec, collapsed, range(1), to_data_array)


@singledispatch
def _get_draws_type(mixing: Mixing) -> type[PosteriorDraws]:
    return PosteriorDraws


_get_draws_type.register(MarkovMixing, lambda _: MarkovDraws)
_get_draws_type.register(LogitMarkovMixing, lambda _: LogitMarkovDraws)
_get_draws_type.register(PanelMixing, lambda _: PanelDraws)
_get_draws_type.register(StickBreaking, lambda _: AtomDraws)


def read_draws(model: pm.Model, idata: xr.DataTree, name: str | None) -> PosteriorDraws:
    """Read the draws of `model` from `idata`, the output of any sampler."""
    view = view_mixture(model, name)
    return _get_draws_type(view.spec.mixing)(view, idata)
