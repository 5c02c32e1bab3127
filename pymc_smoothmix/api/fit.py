"""`Fit`, the public facade over the summaries, diagnostics and predictions of posterior draws."""

import copy
import warnings
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from pymc_smoothmix.api.forecast import Forecast
from pymc_smoothmix.families.spec import FamilySpec
from pymc_smoothmix.io.pickling import CloudpickleMixin
from pymc_smoothmix.io.storage import read_fit, write_fit
from pymc_smoothmix.plotting.plots import Plots
from pymc_smoothmix.posterior.arviz_export import build_storable_idata, complete_idata
from pymc_smoothmix.posterior.diagnostics.convergence import (
    Convergence,
    ConvergenceWarning,
    VariationalConvergence,
)
from pymc_smoothmix.posterior.diagnostics.diagnosis import (
    Diagnosis,
    DiagnosticReport,
    diagnose_draws,
)
from pymc_smoothmix.posterior.draw_types import read_draws
from pymc_smoothmix.posterior.effects.table import tabulate_effects
from pymc_smoothmix.posterior.evidence.estimation import LogEvidence, estimate_log_evidence
from pymc_smoothmix.posterior.export.tree import build_report_tree
from pymc_smoothmix.posterior.loo import compute_loo
from pymc_smoothmix.posterior.multilevel.effects import tabulate_group_effects
from pymc_smoothmix.posterior.predictions import build_long_run_predictive, build_predictive
from pymc_smoothmix.posterior.reports.atoms import (
    compute_information_criteria,
    get_elbo_trace,
    get_residuals,
)
from pymc_smoothmix.posterior.reports.display import format_fit_html, format_fit_text
from pymc_smoothmix.posterior.reports.inclusion import tabulate_inclusion, tabulate_models
from pymc_smoothmix.posterior.reports.panels import tabulate_classes
from pymc_smoothmix.posterior.reports.sampler import tabulate_sampler_report
from pymc_smoothmix.posterior.reports.tables import summarize_coefficients, tabulate_selection
from pymc_smoothmix.posterior.series.reports import (
    summarize_autocorrelation,
    summarize_durations,
    summarize_moments,
    summarize_stationary_distribution,
    summarize_transitions,
    tabulate_states,
)
from pymc_smoothmix.prediction.forecast import simulate_forecast
from pymc_smoothmix.prediction.predictive import Predictive


class Fit(CloudpickleMixin):
    """A model with its posterior draws, for summaries, diagnostics and prediction.

    `smx.fit` and `smx.load` return one. Construct it directly for draws from `pm.sample`. A fit
    keeps its training rows, so a later `smx.set_data` on the model does not affect it. Derived
    arrays are computed on first use and cached.

    Parameters
    ----------
    model : pymc.Model
        A model from one of this package's factories.
    idata : xarray.DataTree
        Draws of `model` from any sampler, with the groups `posterior` and `observed_data`.
    name : str, optional
        The name that was given to the factory, if the model has several mixtures.

    Attributes
    ----------
    model : pymc.Model
        The model that was passed.

    Raises
    ------
    ValueError
        If the variables or coordinates of `idata` do not match `model`.
    """

    def __init__(self, model: pm.Model, idata: xr.DataTree, name: str | None = None) -> None:
        self.draws = read_draws(model, idata, name)
        self.model, self.spec = model, self.draws.spec

    def __repr__(self) -> str:
        return format_fit_text(self.draws, self.verdict)

    def _repr_html_(self) -> str:
        return format_fit_html(repr(self), self.summary(), self.diagnosis.ok)

    # Draws

    @property
    def coefficients(self) -> xr.Dataset:
        """Draws of each component's coefficients, on the link scale and in the data's units.

        Components and states are relabelled to match across draws, and numbered in order of the
        mean y of their rows. The gate's coefficients are differences from component 0. The dataset
        also holds any `transition_matrix`, `initial_probabilities` and constant
        `component_weights`, and as `{parameter}_hyperparameters` the sds and correlations of
        group-level terms and the sd of each smooth's nonlinear part. The atoms of a Dirichlet
        process are reported as one component, with the mean and log standard deviation of their
        mixture.
        """
        return self.draws.coefficients

    @property
    def log_likelihood(self) -> xr.DataArray:
        """The total log-likelihood (chain, draw), with the allocations marginalised out."""
        return self.draws.log_likelihood

    @cached_property
    def idata(self) -> xr.DataTree:
        """The draws for PyMC's functions, with `coefficients` and a `log_likelihood` group added.

        The free variables are relabelled like `coefficients` if the posterior is invariant to the
        labels. For ArviZ's summaries and plots, use `to_arviz`.

        The added group holds log p(y_i | all other y) for each row, or for each group of a panel.
        It is absent if the covariates include lags of y, where it is undefined, and if the rows
        have weights, which ArviZ would ignore.
        """
        return complete_idata(self.draws)

    def to_arviz(self, *, random_seed: Any = None) -> xr.DataTree:
        """Return the fit as a DataTree for ArviZ's summaries and plots.

        Each coefficient is a scalar variable such as ``"mu[0, x]"``, relabelled and in the data's
        units. To bound the memory, the draws are thinned to 10 million draws × observations, and
        at most 10,000 random observations are kept; `attrs` records both.

        Parameters
        ----------
        random_seed : int or numpy.random.Generator, optional
            The seed of the prior and predictive draws.

        Returns
        -------
        xarray.DataTree
            The groups `posterior`, `indicators`, `sample_stats`, `observed_data`,
            `posterior_predictive`, `log_likelihood`, `log_prior`, `prior` and `prior_predictive`,
            except those that are undefined for the model.
        """
        return build_report_tree(self.draws, np.random.default_rng(random_seed))

    # Summaries

    def summary(self, ci_prob: float = 0.89) -> pd.DataFrame:
        """Summarise the posterior of `coefficients`, without the basis columns of smooths.

        Parameters
        ----------
        ci_prob : float, default 0.89
            The probability of the equal-tailed credible interval.

        Returns
        -------
        pandas.DataFrame
            Indexed by (parameter, component, term). The mean, sd and interval average over models,
            with an excluded term counted as 0. `inclusion` is the probability that the coefficient
            is not 0, and `mean_if_included` is its mean given that. `ess_bulk` and `r_hat` are NaN
            for a constant and for a variational fit.
        """
        return summarize_coefficients(self.draws, ci_prob)

    def inclusion(self) -> pd.DataFrame:
        """Return the posterior probability that each term enters any component.

        Returns
        -------
        pandas.DataFrame
            The `probability` and its Monte Carlo standard error `mcse`, by (parameter, term).
        """
        return tabulate_inclusion(self.draws)

    def models(self, top: int = 10) -> pd.DataFrame:
        """Return the most probable sets of terms. A term counts if it enters any component.

        Parameters
        ----------
        top : int, default 10
            The maximum number of sets.

        Returns
        -------
        pandas.DataFrame
            A formula for each parameter, the `probability` and its `mcse`, indexed by rank.

        Raises
        ------
        ValueError
            If the model has only intercepts.
        """
        return tabulate_models(self.draws, top)

    def selection(self, ci_prob: float = 0.95, threshold: float = 0.1) -> pd.DataFrame:
        """Select slopes under a prior that sets none exactly to zero, such as the lasso.

        Parameters
        ----------
        ci_prob : float, default 0.95
            `by_interval` selects a slope whose normal interval of this probability excludes 0.
        threshold : float, default 0.1
            `by_threshold` selects a slope whose posterior mean, for a standardised covariate,
            exceeds this in absolute value.

        Returns
        -------
        pandas.DataFrame
            Each slope's `mean`, `sd` and `standardised` mean, and the two Boolean columns.
        """
        return tabulate_selection(self.draws, ci_prob, threshold)

    def group_effects(self, factor: str | None = None, ci_prob: float = 0.89) -> pd.DataFrame:
        """Summarise the effects of each level of a grouping factor.

        Parameters
        ----------
        factor : str, optional
            The factor to the right of the bar, such as ``"clinic"`` or ``"region:clinic"``. It may
            be omitted if the model has only one.
        ci_prob : float, default 0.89
            The probability of the equal-tailed credible interval.

        Returns
        -------
        pandas.DataFrame
            Each level's deviation from the fixed effect, on the link scale and in the data's
            units, indexed by (parameter, component, term, level).

        Raises
        ------
        ValueError
            If no group-level term has this factor.
        """
        return tabulate_group_effects(self.draws, factor, ci_prob)

    def classes(self) -> pd.DataFrame:
        """Return the posterior probability that each group of a panel belongs to each component.

        Returns
        -------
        pandas.DataFrame
            One row for each group and one column for each component.

        Raises
        ------
        ValueError
            If the model was built without `groups`.
        """
        return tabulate_classes(self.draws)

    def effects(
        self,
        term: str | Mapping[str, tuple[Any, Any]],
        data: Any = None,
        *,
        quantile: float | None = None,
        exceeds: float | None = None,
        by: str | Sequence[str] = (),
        average: bool = True,
        latent: bool | None = None,
        ci_prob: float = 0.89,
    ) -> pd.DataFrame:
        """Estimate the effect of covariates on the mean, a quantile or a tail probability of y.

        The total effect is decomposed into the parts through the gate and the experts or, with a
        point mass at zero, through the participation and the amount. Each part is the mean of its
        effect when applied first and when applied last.

        Parameters
        ----------
        term : str or mapping
            A column name gives its slope or, if it is a factor or has two values, the contrast of
            each level with the first. ``{column: (from, to), ...}`` changes columns together.
        data : DataFrame-like, optional
            The rows that supply the other columns. The default is the training rows.
        quantile : float, optional
            Report the effect on the quantile of this level instead of the mean.
        exceeds : float, optional
            Report the effect on P(y > `exceeds`) instead of the mean.
        by : str or sequence of str, optional
            Columns that define subgroups to average within. The formulas need not use them.
        average : bool, default True
            Whether to average over the rows, using any weights, or to report each row.
        latent : bool, optional
            Whether the effect is on y before censoring and truncation, or on y as recorded. The
            default is False, unless a bound depends on y, as it does for survival times.
        ci_prob : float, default 0.89
            The probability of the equal-tailed credible interval.

        Returns
        -------
        pandas.DataFrame
            Posterior summaries, indexed by the effect, the subgroup or row, and the part.

        Raises
        ------
        ValueError
            If both `quantile` and `exceeds` are given, or a requested slope does not exist.
        """
        return tabulate_effects(
            self.draws.prediction_draws,
            term,
            data,
            quantile=quantile,
            exceeds=exceeds,
            by=by,
            average=average,
            latent=latent,
            ci_prob=ci_prob,
        )

    @property
    def plot(self) -> Plots:
        """The plotting methods, as in ``fit.plot.fan("x")``."""
        return Plots(self)

    # Diagnostics and model comparison

    @cached_property
    def _diagnostic_report(self) -> DiagnosticReport:
        return diagnose_draws(self.draws)

    @property
    def convergence(self) -> Convergence | VariationalConvergence:
        """The worst ESS and R-hat over the reported quantities. Its `ok` is `diagnosis.ok`.

        For a variational fit it holds the final ELBO instead.
        """
        return self._diagnostic_report.convergence

    @property
    def verdict(self) -> str:
        """The convergence status as text, with the first failure and its remedy."""
        return self._diagnostic_report.message

    @property
    def diagnosis(self) -> Diagnosis:
        """The findings that `diagnose` prints."""
        return self._diagnostic_report.diagnosis

    def diagnose(self) -> Diagnosis:
        """Print the findings of the convergence diagnostics, each with a recommended action.

        Returns
        -------
        Diagnosis
            The findings. Its `ok` tells whether the draws can be trusted.
        """
        print(self.diagnosis)
        return self.diagnosis

    def sampler_report(self) -> pd.DataFrame:
        """Return the acceptance rates and inefficiency factors of the sampler's blocks.

        Returns
        -------
        pandas.DataFrame
            For each block, the mean `acceptance` probability of its update and the
            `jump_acceptance` of a change of its terms, which are NaN for a Gibbs step. The
            `mean_inefficiency` and `max_inefficiency` of its `coefficients` are the number of
            draws over the bulk ESS. The last rows give the acceptance of the other moves.

        Raises
        ------
        ValueError
            For a variational fit.
        """
        return tabulate_sampler_report(self.draws)

    def loo(self, *, groups: str | None = None, **kwargs: Any) -> Any:
        """Estimate the expected log predictive density by PSIS leave-one-out cross-validation.

        What is left out is one row, one copy of a weighted row, or a whole group of a panel. For a
        time series this scores the imputation of a missing value, not a forecast.

        Parameters
        ----------
        groups : str, optional
            A column whose levels are left out whole. The group-level effects within a level are
            integrated out, so this scores the prediction of a new group.
        **kwargs
            Passed to `arviz.loo`, with ``pointwise=True`` by default.

        Returns
        -------
        arviz.ELPDData
            It has no `log_weights` if the rows are weighted, or so many that they are processed
            in chunks.

        Raises
        ------
        ValueError
            If the covariates include lags of y.
        """
        return compute_loo(self.draws, lambda: self.idata, groups, kwargs)

    def estimate_log_evidence(self, *, random_seed: Any = None) -> LogEvidence:
        """Estimate the log marginal likelihood of the training rows by bridge sampling.

        It is summed over the labellings of the components and over the sets of selected terms. It
        is conditional on the covariates, and on any first rows that only supply lags.

        Parameters
        ----------
        random_seed : int or numpy.random.Generator, optional
            The seed of the draws from the bridge's proposal.

        Returns
        -------
        LogEvidence
            The `value`, its Monte Carlo standard error `se`, and whether it is `ok`.

        Raises
        ------
        ValueError
            For a Dirichlet process, a variational fit or an edited model, or with fewer than 200
            draws, more than 500 free values or more than 720 labellings.

        Warns
        -----
        ConvergenceWarning
            If the estimate cannot be trusted, for example because the chains have not converged.
        """
        rng = np.random.default_rng(random_seed)
        evidence = estimate_log_evidence(self.draws, self.diagnosis.ok, rng)
        if not evidence.ok:
            message = f"The evidence is not reliable: {evidence.failure_reason}"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return evidence

    # Prediction

    def predict(
        self,
        data: Any = None,
        *,
        latent: bool = False,
        offset: Any = None,
        component: int | None = None,
    ) -> Predictive:
        """Return the posterior predictive distribution of y.

        In a time series, new rows follow those observed so far, and each is predicted from all
        earlier rows. In a panel, a training group keeps its posterior class probabilities. A
        known level of a group-level term has its own effects. Those of a new level, or of a row
        without the grouping column, are integrated out.

        Parameters
        ----------
        data : DataFrame-like, optional
            The rows to predict. The default is the training rows.
        latent : bool, default False
            Whether to predict y before censoring and truncation, instead of y as recorded.
        offset : tensor, array, float or dict, optional
            If the factory's `offset` was a tensor, its values at the rows of `data`, in the same
            form. A tensor may be an expression in the model's variables.
        component : int, optional
            Predict y given that it comes from this component or state. They are numbered from 0
            in the order of `summary`.

        Returns
        -------
        Predictive
            The distribution at each row.
        """
        return build_predictive(self.draws, data, latent, offset, component)

    def predict_long_run(self, data: Any, *, component: int | None = None) -> Predictive:
        """Return the predictive distribution of y at rows that have no position in time.

        Markov states have their stationary probabilities, censoring and truncation are ignored,
        and at most 1,000 draws are used.

        Parameters
        ----------
        data : DataFrame-like
            The rows to predict, including the values of any lags.
        component : int, optional
            As in `predict`.

        Returns
        -------
        Predictive
            The distribution at each row.
        """
        return build_long_run_predictive(self.draws, data, component)

    # Time series

    def extend(self, data: Any) -> Self:
        """Append later observations to the time series, without refitting.

        Parameters
        ----------
        data : DataFrame-like
            Rows that follow those observed so far.

        Returns
        -------
        Fit
            A fit with the same draws, whose predictions and forecasts continue after `data`.

        Raises
        ------
        ValueError
            If the model is not a time-series model.
        """
        extended = copy.copy(self)
        extended.draws = self.draws.extend(data)
        return extended

    def forecast(
        self,
        steps: int,
        future: Any = None,
        *,
        series: Any = None,
        paths: int = 20_000,
        random_seed: Any = None,
    ) -> Forecast:
        """Forecast y at the time steps that follow the rows observed so far.

        Parameters
        ----------
        steps : int
            The forecast horizon.
        future : DataFrame-like, optional
            The covariates, with one row for each step.
        series : hashable, optional
            The label of the series to forecast, if the model has several.
        paths : int, default 20000
            The minimum number of paths along which lags of y are simulated.
        random_seed : int or numpy.random.Generator, optional
            The seed of that simulation.

        Returns
        -------
        Forecast
            The distribution of y at each step. Its `cumulative` is that of the running sum.

        Raises
        ------
        ValueError
            If the model is not a time-series model.
        """
        state, rng = self.draws.prediction_draws.forecast_state, np.random.default_rng(random_seed)
        return Forecast(simulate_forecast(state, steps, future, series, paths, rng))

    def states(
        self,
        kind: Literal["filtered", "predicted", "smoothed", "viterbi"] = "smoothed",
        data: Any = None,
    ) -> Any:
        """Infer the hidden Markov state at each time step.

        Parameters
        ----------
        kind : {"smoothed", "filtered", "predicted", "viterbi"}, default "smoothed"
            State probabilities, averaged over the draws, given all y ("smoothed"), y up to and
            including the step ("filtered"), or earlier y ("predicted"). "viterbi" gives the most
            probable path at the posterior mean.
        data : DataFrame-like, optional
            Rows that follow those observed so far. The default is the training rows.

        Returns
        -------
        pandas.DataFrame or pandas.Series
            The probabilities with one column for each state or, for "viterbi", the states.

        Raises
        ------
        ValueError
            If the model has no Markov chain of two or more states.
        """
        return tabulate_states(self.draws, kind, data)

    def transitions(self, ci_prob: float = 0.89, *, data: Any = None) -> pd.DataFrame:
        """Summarise the transition probabilities of the hidden Markov chain.

        Parameters
        ----------
        ci_prob : float, default 0.89
            The probability of the equal-tailed credible interval.
        data : DataFrame-like, optional
            If the transitions have covariates, the values at which to hold them fixed. The result
            then has a further index level for the row. The default is their training means.

        Returns
        -------
        pandas.DataFrame
            The posterior of each probability, by state and next state.
        """
        return summarize_transitions(self.draws, data, ci_prob)

    def stationary(self, ci_prob: float = 0.89, *, data: Any = None) -> pd.DataFrame:
        """Summarise the stationary distribution of the hidden Markov chain.

        Parameters
        ----------
        ci_prob : float, default 0.89
            The probability of the equal-tailed credible interval.
        data : DataFrame-like, optional
            If the transitions have covariates, the values at which to hold them fixed. The result
            then has a further index level for the row. The default is their training means.

        Returns
        -------
        pandas.DataFrame
            The posterior of each state's long-run probability.
        """
        return summarize_stationary_distribution(self.draws, data, ci_prob)

    def durations(self, ci_prob: float = 0.89, *, data: Any = None) -> pd.DataFrame:
        """Summarise the expected sojourn time of each hidden state, 1/(1 − p_ii).

        Parameters
        ----------
        ci_prob : float, default 0.89
            The probability of the equal-tailed credible interval.
        data : DataFrame-like, optional
            If the transitions have covariates, the values at which to hold them fixed. The result
            then has a further index level for the row. The default is their training means.

        Returns
        -------
        pandas.DataFrame
            The posterior of each state's expected duration, in time steps.
        """
        return summarize_durations(self.draws, data, ci_prob)

    def moments(self, ci_prob: float = 0.89) -> pd.DataFrame:
        """Summarise the moments of y under the stationary distribution of a Markov model.

        Covariates other than lags of y are held at their means.

        Parameters
        ----------
        ci_prob : float, default 0.89
            The probability of the equal-tailed credible interval.

        Returns
        -------
        pandas.DataFrame
            The posterior of the mean, sd, skewness and kurtosis (3 for a normal distribution).

        Raises
        ------
        ValueError
            If y is not stationary under more than 5% of the draws.
        """
        return summarize_moments(self.draws, ci_prob)

    def autocorrelation(
        self, lags: int = 20, *, squared: bool = False, ci_prob: float = 0.89
    ) -> pd.DataFrame:
        """Summarise the autocorrelation function that a Markov model implies for y.

        Covariates other than lags of y are held at their means.

        Parameters
        ----------
        lags : int, default 20
            The largest lag.
        squared : bool, default False
            Whether to use the squared deviation of y from its mean instead of y.
        ci_prob : float, default 0.89
            The probability of the equal-tailed credible interval.

        Returns
        -------
        pandas.DataFrame
            The posterior of the autocorrelation at lags 1 to `lags`.
        """
        return summarize_autocorrelation(self.draws, lags, squared, ci_prob)

    # Models with atoms. All but `elbo` require Dirichlet-process or normal errors.

    @property
    def elbo(self) -> pd.Series:
        """A variational fit's lower bound on the log evidence of y, after each cycle."""
        return get_elbo_trace(self.draws)

    def occupied_atoms(self) -> pd.Series:
        """Return the posterior distribution of the number of occupied atoms.

        Returns
        -------
        pandas.Series
            Probabilities, indexed by the number of atoms to which at least one row is allocated.
        """
        return get_residuals(self.draws).tabulate_occupied_atoms()

    def error_density(self, grid: Any = None, ci_prob: float = 0.89) -> pd.DataFrame:
        """Estimate the density of the error about its mean: that of y, or a two-part model's log y.

        Parameters
        ----------
        grid : array-like, optional
            The errors at which to evaluate it. The default is 200 points that span the residuals.
        ci_prob : float, default 0.89
            The probability of the pointwise credible band.

        Returns
        -------
        pandas.DataFrame
            The posterior of the density at each point of `grid`.
        """
        return get_residuals(self.draws).summarize_density(grid, ci_prob)

    def information_criteria(self) -> pd.Series:
        """Return AIC = −2·log L + 2d and BIC = −2·log L + d·log n of a model with atoms.

        Returns
        -------
        pandas.Series
            `log_likelihood`, `parameters` (d, which counts only occupied atoms), `aic` and `bic`.
        """
        return compute_information_criteria(self.draws)

    # Storage

    def save(self, path: Any) -> None:
        """Write the fit, including its training rows, to a netCDF file.

        Both `smx.load` and ArviZ can open the file.

        Parameters
        ----------
        path : str or path-like
            The output file. It is replaced atomically if it exists.

        Raises
        ------
        ValueError
            If the model was edited, or was fitted after `smx.set_data`.
        OSError
            If the file cannot be written.
        """
        idata, appended_rows = build_storable_idata(self.draws), self.draws.get_appended_rows()
        write_fit(path, self.draws.view, idata, appended_rows)


def load(path: Any, *, family: FamilySpec | None = None, allow: Collection[str] = ()) -> Fit:
    """Read a fit that `Fit.save` wrote.

    Loading does not use pickle, and evaluates only allowlisted transforms in the file's formulas.

    Parameters
    ----------
    path : str or path-like
        The netCDF file.
    family : Family, optional
        The model's family, if it is a custom one. The file does not store its code.
    allow : collection of str, optional
        Additional names that the formulas may use, such as ``["np.piecewise"]``.

    Returns
    -------
    Fit
        The saved fit, with its model rebuilt.
    """
    allowed_names = [allow] if isinstance(allow, str) else allow
    model, idata, appended_rows = read_fit(path, family, allowed_names)
    fit = Fit(model, idata)
    return fit if appended_rows is None else fit.extend(appended_rows)
