"""Posterior draws as arrays, with the training data: the input of every report on a fit."""

import copy
from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
import pandas as pd
import xarray as xr
from pytensor.graph.traversal import ancestors

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.data.time_series import SequenceIndex
from pymc_smoothmix.distributions.inspection import MixtureView
from pymc_smoothmix.inference.modes.labellings import LabelPermuter
from pymc_smoothmix.model.parameters import Parameters
from pymc_smoothmix.posterior.coefficients import build_coefficient_dataset
from pymc_smoothmix.posterior.data_arrays import build_data_array, to_one_chain
from pymc_smoothmix.posterior.diagnostics.chain_statistics import (
    ChainStatistics,
    compute_chain_statistics,
)
from pymc_smoothmix.posterior.diagnostics.redundancy import Redundancy, assess_redundancy
from pymc_smoothmix.posterior.reading import (
    SAMPLE_DIMS,
    read_parameters,
    read_training_data,
    read_variable,
)
from pymc_smoothmix.posterior.relabelling import find_label_permutations
from pymc_smoothmix.posterior.row_log_likelihoods import RowLogLikelihoods, scan_log_likelihoods
from pymc_smoothmix.posterior.stacking import extract_draws, get_stacking_weights
from pymc_smoothmix.posterior.survey import correct_for_design
from pymc_smoothmix.prediction.forecast_state import ForecastState
from pymc_smoothmix.prediction.mixtures.posterior import PosteriorMixture
from pymc_smoothmix.prediction.thinning import resample_by_weight, select_evenly_spaced

_SYMMETRY_CHECK_DRAWS = 8


class PosteriorDraws:
    """The draws of a model, and the arrays derived from them, each computed on first use.

    NumPy arrays have a single draw axis, on which the chains are concatenated. A *unit* is what
    has its own term in the log-likelihood: a row, or a group in a panel.

    This class assumes independent rows. `draw_types.read_draws` selects the subclass for a model.

    Attributes
    ----------
    raw_idata
        A shallow copy of the sampler's output.
    parameters
        The draws of the likelihood's parameters, before relabelling.
    y
        The response (row,) that the draws were fitted to.
    training_mixture
        The mixture at the training rows under each draw.
    sampled_mixture
        The same before any correction for a survey design.
    has_original_data
        False if the draws were fitted after `set_data` replaced the rows of `spec.data`.
    stacking_weights
        The weight (chain,) of each chain in predictions, or None if the chains are not stacked.
    prediction_indices
        The index among these draws of each of `prediction_draws`.
    """

    def __init__(self, view: MixtureView, idata: xr.DataTree) -> None:
        self.view, self.spec = view, view.spec
        self.raw_idata = idata.copy()
        self.response_name = view.observed.name
        self.chain_count = idata["posterior"].sizes["chain"]
        self.draw_count = self.chain_count * idata["posterior"].sizes["draw"]
        self.parameters = read_parameters(view, idata)
        self.y, matrices, sequence_index = read_training_data(view, idata)
        self.has_original_data = np.array_equal(self.y, self.spec.data.y)
        self.training_mixture = self._build_training_mixture(matrices, sequence_index)
        self.sampled_mixture = self.training_mixture
        self._survey_labels: Ints | None = None
        if self.spec.observation_spec.is_survey:
            self._correct_for_survey_design(matrices)
        self.stacking_weights = get_stacking_weights(idata)
        self.prediction_indices = np.arange(self.draw_count)
        self._resampled_draws: PosteriorDraws | None = None
        if self.stacking_weights is not None:
            lengths = np.full(self.chain_count, self.draw_count // self.chain_count)
            self.prediction_indices = resample_by_weight(self.stacking_weights, lengths)
            self._resampled_draws = type(self)(view, extract_draws(idata, self.prediction_indices))

    def _correct_for_survey_design(self, matrices: list[Floats]) -> None:
        """Replace the draws by relabelled and corrected ones."""
        if not self.has_original_data:
            raise ValueError(
                "These draws were fitted after `set_data`, which does not record the survey "
                "design. Build a new model on those rows."
            )
        labels = find_label_permutations(self.training_mixture, self.y, self.draw_count - 1)
        self._survey_labels = labels
        self.parameters = self.spec.mixing.permute_labels(self.parameters, labels)
        self.parameters = correct_for_design(self.build_mixture(matrices), self.y)
        self.training_mixture = self.build_mixture(matrices)

    @property
    def prediction_draws(self) -> PosteriorDraws:
        """These draws or, if the chains are stacked, their resample by `stacking_weights`."""
        return self._resampled_draws or self

    def _build_training_mixture(
        self, matrices: list[Floats], sequence_index: SequenceIndex | None
    ) -> PosteriorMixture:
        return self.build_mixture(matrices)

    def build_mixture(self, matrices: list[Floats]) -> PosteriorMixture:
        """Return the mixture at the rows of `matrices`, which `spec.build_matrices` builds."""
        return PosteriorMixture(self.spec, self.parameters, matrices)

    def build_long_run_mixture(self, matrices: list[Floats]) -> PosteriorMixture:
        """Return the mixture at rows that are unrelated to the training rows, under thinned draws.

        Markov states have their stationary probabilities, and a panel's groups count as new.
        """
        mixture = self._build_marginal_mixture(matrices).thin_draws()
        return cast(PosteriorMixture, mixture).drop_intervals()

    def _build_marginal_mixture(self, matrices: list[Floats]) -> PosteriorMixture:
        return PosteriorMixture(self.spec, self.parameters, matrices)

    def validate_predictable(self) -> None:
        """Raise ValueError if new rows cannot be related to the training rows."""

    @property
    def depends_on_history(self) -> bool:
        """Whether the prediction of a new row depends on the rows before it."""
        time_series = self.spec.data.time_series
        return bool(time_series and (time_series.lagged or self.spec.mixing.is_sequential))

    @property
    def row_index(self) -> pd.Index:
        """The labels of the training rows, or their positions if `set_data` replaced them."""
        return self.spec.data.frame.index if self.has_original_data else pd.RangeIndex(len(self.y))

    @property
    def unit_mixture(self) -> PosteriorMixture:
        """The mixture whose rows are the training units."""
        return self.training_mixture

    @property
    def unit_y(self) -> Floats:
        """The mean response (unit,) of each training unit."""
        return self.y

    @property
    def unit_index(self) -> pd.Index:
        """The labels of the training units."""
        return self.row_index

    @property
    def unit_coordinate(self) -> np.ndarray:
        """The coordinate values (unit,) of ArviZ's `log_likelihood` group."""
        return np.asarray(self.raw_idata["observed_data"][self.view.add_prefix("row")])

    @property
    def sample_stats(self) -> xr.Dataset:
        """The sampler's statistics, before relabelling. It is empty if none were recorded."""
        return self.raw_idata.children.get("sample_stats", xr.DataTree()).to_dataset()

    @property
    def is_variational(self) -> bool:
        return "variational" in self.raw_idata.children

    def get_variational_result(self, name: str) -> Floats | None:
        """Return the array `name` that a variational fit recorded, or None after MCMC."""
        return self.raw_idata["variational"].dataset[name].values if self.is_variational else None

    def read_values(self, variables: Mapping[str, Any], indices: Ints) -> dict[str, Floats]:
        """Return the sampler's values (draw, …) of the model's `variables`, at these draws."""
        posterior = self.raw_idata["posterior"]
        return {
            name: read_variable(self.view, posterior, variable)[indices]
            for name, variable in variables.items()
        }

    def to_data_array(self, values: Floats, coords: dict[str, Any]) -> xr.DataArray:
        """Return `values` (draw, …) with the dimensions (chain, draw, *coords)."""
        posterior = self.raw_idata["posterior"].dataset
        sample_coords = {dim: np.asarray(posterior[dim]) for dim in SAMPLE_DIMS}
        return build_data_array(values, sample_coords | coords)

    @cached_property
    def row_log_likelihoods(self) -> RowLogLikelihoods:
        return scan_log_likelihoods(self.unit_mixture, self.unit_y)

    @cached_property
    def log_likelihood(self) -> xr.DataArray:
        """The total log-likelihood (chain, draw), with the allocations marginalised out."""
        return self.to_data_array(self.row_log_likelihoods.total, {})

    @cached_property
    def sampled_log_likelihood(self) -> Floats:
        """`log_likelihood` (chain, draw) before any correction for a survey design."""
        if not self.spec.observation_spec.is_survey:
            return self.log_likelihood.values
        total = scan_log_likelihoods(self.sampled_mixture, self.y).total
        return total.reshape(self.chain_count, -1)

    @cached_property
    def component_labels(self) -> Ints:
        """The sampler's label (draw, component) of each component of the summary."""
        if self.spec.component_count == 1:
            return np.zeros((self.draw_count, 1), dtype=np.int64)
        best_draw = int(self.log_likelihood.values.argmax())
        return find_label_permutations(self.unit_mixture, self.unit_y, best_draw)

    @cached_property
    def relabeled_parameters(self) -> Parameters:
        return self.spec.mixing.permute_labels(self.parameters, self.component_labels)

    @cached_property
    def coefficients(self) -> xr.Dataset:
        """The relabelled draws in the data's units; see `Fit.coefficients`."""
        return build_coefficient_dataset(
            self.spec,
            self.relabeled_parameters,
            self.spec.mixing.component_labels,
            self.to_data_array,
        )

    def compute_prior_coefficients(self, prior: Parameters, rng: np.random.Generator) -> xr.Dataset:
        """Return `coefficients` for draws from the prior, as one chain.

        The draws take the posterior's permutations, so that under a prior that is not exchangeable
        each component has the prior of the labels that it had.
        """
        mixing = self.spec.mixing
        labels = rng.choice(self.component_labels, len(prior.coefficients[0]))
        prior = mixing.permute_labels(prior, labels)
        return build_coefficient_dataset(self.spec, prior, mixing.component_labels, to_one_chain)

    @cached_property
    def relabeled_variables(self) -> dict[str, Floats] | None:
        """The free variables (draw, …) in the labelling of the summary.

        It is None if they have that labelling already, or if another labelling would not be a draw
        from the same posterior, or would contradict a Deterministic.
        """
        view, model = self.view, self.view.model
        if not self.spec.mixing.has_identified_components or view.find_modification():
            return None
        if not set(view.variables.values()).isdisjoint(ancestors(model.deterministics)):
            return None
        labellings, choices = np.unique(self.sampler_labels, axis=0, return_inverse=True)
        if (labellings == np.arange(self.spec.component_count)).all():
            return None
        permuter = LabelPermuter(view)
        sample = select_evenly_spaced(self.draw_count, _SYMMETRY_CHECK_DRAWS)
        if not permuter.is_exchangeable(self.read_values(view.variables, sample)):
            return None
        values = self.read_values(view.variables, np.arange(self.draw_count))
        for choice, labels in enumerate(labellings):
            selected = {name: array[choices == choice] for name, array in values.items()}
            for name, array in permuter.permute(selected, labels).items():
                values[name][choices == choice] = array
        return values

    @cached_property
    def sampler_labels(self) -> Ints:
        """`component_labels`, as labels of `raw_idata` even after a correction for a survey."""
        if self._survey_labels is None:
            return self.component_labels
        return np.take_along_axis(self._survey_labels, self.component_labels, axis=1)

    @cached_property
    def coefficient_statistics(self) -> dict[Hashable, ChainStatistics]:
        """The ESS and R-hat of the flattened elements of each array of `coefficients`."""
        return {
            name: compute_chain_statistics(array.values.reshape(*array.shape[:2], -1))
            for name, array in self.coefficients.items()
        }

    @cached_property
    def redundancy(self) -> Redundancy:
        return assess_redundancy(self.unit_mixture, self.unit_y, self.component_labels)

    @cached_property
    def forecast_state(self) -> ForecastState:
        """The state of each time series after the training rows and those added by `extend`."""
        time_series = self.spec.data.time_series
        if time_series is None:
            raise ValueError(
                "This model's rows are not a series. Use `fit.predict` or `smx.cross_validate`, or "
                "build a time-series model, such as `smx.smooth_mixture(..., time=)` without "
                "weights, bounds or groups."
            )
        if not self.has_original_data:
            raise ValueError(
                "These draws were fitted after `set_data`, which does not record the time index. "
                "Build a new model on those rows."
            )
        return ForecastState(time_series, self.training_mixture, time_series.get_started_series())

    def extend(self, data: Any) -> Self:
        """Return a shallow copy whose `forecast_state` has advanced through the rows of `data`."""
        extended = copy.copy(self)
        extended.forecast_state = self.forecast_state.advance(data).forecast_state
        extended._resampled_draws = self._resampled_draws and self._resampled_draws.extend(data)
        return extended

    def get_appended_rows(self) -> pd.DataFrame | None:
        """Return the rows that `extend` has added, or None if there are none."""
        time_series = self.spec.data.time_series
        if time_series and self.has_original_data and self.forecast_state.previous:
            return self.forecast_state.time_series.data.iloc[len(time_series.data) :]
        return None
