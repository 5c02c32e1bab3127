"""Refitting without one row or group, for `compare` and for ArviZ's `reloo` and `loo_kfold`."""

from functools import cached_property
from typing import Any

import arviz_stats as azs
import numpy as np
import pandas as pd
import xarray as xr

from pymc_smoothmix.api import sampling
from pymc_smoothmix.api.fit import Fit
from pymc_smoothmix.api.sampling_options import validate_sampling_options
from pymc_smoothmix.array_types import Bools
from pymc_smoothmix.evaluation.holdout_units import get_holdout_units
from pymc_smoothmix.evaluation.refitting import get_unedited_spec, rebuild_spec
from pymc_smoothmix.model.spec import ModelSpec
from pymc_smoothmix.posterior.diagnostics.convergence import VariationalConvergence
from pymc_smoothmix.posterior.predictions import build_prediction_inputs
from pymc_smoothmix.posterior.reading import SAMPLE_DIMS
from pymc_smoothmix.prediction.mixtures.base import log_mean_exp
from pymc_smoothmix.zoo.assembly import build_model


class SamplingWrapper(azs.SamplingWrapper):
    """Adapter that lets ArviZ refit a model: ``az.reloo(smx.SamplingWrapper(fit), fit.loo())``.

    Each refit rebuilds the scaling, knots and priors from its training rows. The unit that is held
    out is a row, or a group of a panel.

    Parameters
    ----------
    fit : Fit
        The fit to all rows, of an unmodified model.
    **options
        Passed to `smx.fit` for each refit.

    Raises
    ------
    ValueError
        If the data are a time series or have weights, or the model was modified.
    """

    def __init__(self, fit: Fit, **options: Any) -> None:
        if not can_refit(fit):
            raise ValueError(
                "ArviZ cannot hold out one row of a time series, or one observation of a weighted "
                "row. Use `smx.backtest` or `smx.cross_validate`."
            )
        self._spec = get_unedited_spec(fit.model)
        self._unit_indices = get_holdout_units(self._spec.data).indices
        self._rng = np.random.default_rng(options.pop("random_seed", None))
        self._fit = fit
        super().__init__(fit.model, sample_kwargs=resolve_refit_options(fit, options))
        del self.idata_orig  # ArviZ sets this attribute to None, which would shadow the property.

    @cached_property
    def idata_orig(self) -> xr.DataTree:
        """The original `fit.idata`. It is lazy because it holds draws × rows log-likelihoods."""
        return self._fit.idata

    def score_left_out(self, unit: int) -> float:
        """Refit the model without one unit, and return its exact leave-one-out log score.

        Parameters
        ----------
        unit : int
            The position of the row, or of the group in a panel.

        Returns
        -------
        float
            log p(y of the unit | all other y).
        """
        is_training, held_out_frames = self.sel_observations(unit)
        log_likelihood = self.log_likelihood__i(held_out_frames, self.sample(is_training))
        return float(log_mean_exp(log_likelihood.values.ravel()))

    def can_leave_out(self, unit: int) -> bool:
        """Return whether the model can be rebuilt without one unit.

        Parameters
        ----------
        unit : int
            The position of the row, or of the group in a panel.

        Returns
        -------
        bool
            False if the other rows cannot be fitted, for example because their y is constant.
        """
        try:
            self._rebuild_spec(self.sel_observations(unit)[0])
        except ValueError:
            return False
        return True

    def sel_observations(self, idx: Any) -> tuple[Bools, list[pd.DataFrame]]:
        """Split the data into training rows and held-out units.

        Parameters
        ----------
        idx : int or array of int
            The positions of the units to hold out.

        Returns
        -------
        is_training : ndarray of bool
            A mask (row,) of the training rows.
        held_out_frames : list of pandas.DataFrame
            The rows of each held-out unit.
        """
        frame, unit_indices = self._spec.data.frame, self._unit_indices
        held_out_frames = [frame[unit_indices == index] for index in np.atleast_1d(idx)]
        return ~np.isin(unit_indices, idx), held_out_frames

    def sample(self, modified_observed_data: Bools) -> Fit:
        """Refit the model to the training rows.

        Parameters
        ----------
        modified_observed_data : ndarray of bool
            The mask that `sel_observations` returns.

        Returns
        -------
        Fit
        """
        model = build_model(self._rebuild_spec(modified_observed_data))
        return sampling.fit(model, random_seed=self._rng.spawn(1)[0], **self.sample_kwargs)

    def get_inference_data(self, fitted_model: Fit) -> Any:
        """Return `fitted_model` unchanged, since ArviZ only passes it to `log_likelihood__i`."""
        return fitted_model

    def log_likelihood__i(self, excluded_obs: list[pd.DataFrame], idata__i: Fit) -> xr.DataArray:
        """Compute the log-likelihood of held-out units under the draws of a refit.

        Parameters
        ----------
        excluded_obs : list of pandas.DataFrame
            The held-out units that `sel_observations` returns.
        idata__i : Fit
            The refit that `sample` returns.

        Returns
        -------
        xarray.DataArray
            With dims (chain, draw, row), or (chain, draw, group) for a panel.
        """
        mixture, _, y = build_prediction_inputs(idata__i.draws, pd.concat(excluded_obs))
        assert y is not None
        mixture, y = mixture.get_holdout_units(y)
        log_likelihood = mixture.compute_log_likelihood(mixture.rows, y)
        chain_count = idata__i.draws.prediction_draws.chain_count
        return xr.DataArray(
            log_likelihood.reshape(chain_count, -1, len(mixture.rows)),
            dims=(*SAMPLE_DIMS, self._spec.mixing.unit_name),
        )

    def _rebuild_spec(self, is_training: Bools) -> ModelSpec:
        data = self._spec.data
        return rebuild_spec(
            self._spec, data.frame[is_training], data.y[is_training], data.frame[~is_training]
        )


def resolve_refit_options(fit: Fit, options: dict[str, Any]) -> dict[str, Any]:
    """Return the validated options of `smx.fit` for a refit, by default with the fit's method."""
    method = "variational" if isinstance(fit.convergence, VariationalConvergence) else "gibbs"
    options = {"progressbar": False, "method": method} | options
    validate_sampling_options(fit.model, options)
    return options


def can_refit(fit: Fit) -> bool:
    """Return whether one holdout unit of `fit` can be removed by deleting rows of its data."""
    spec = fit.spec
    return not (spec.data.time_series or spec.has_weighted_units or spec.observation_spec.is_survey)
