"""The accessor `fit.plot`."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

import pandas as pd

from pymc_smoothmix.plotting import bands, components, covariates, forest, response
from pymc_smoothmix.plotting.axes import add_legend, prepare_axes
from pymc_smoothmix.plotting.conditional import ConditionalOptions, plot_conditional
from pymc_smoothmix.plotting.densities import plot_densities, plot_error_density
from pymc_smoothmix.plotting.histogram import plot_histogram
from pymc_smoothmix.plotting.smooths import plot_smooth
from pymc_smoothmix.plotting.time_series import plot_state_probabilities
from pymc_smoothmix.posterior.draws import PosteriorDraws
from pymc_smoothmix.posterior.export.replicates import sample_replicates
from pymc_smoothmix.prediction.predictive import Predictive
from pymc_smoothmix.prediction.quantiles import validate_quantile_levels
from pymc_smoothmix.validation import validate_names

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class PlotSource(Protocol):
    """The part of `Fit` that the plots read."""

    @property
    def draws(self) -> PosteriorDraws: ...

    def predict_long_run(self, data: Any, *, component: int | None = None) -> Predictive: ...

    def summary(self, ci_prob: float) -> pd.DataFrame: ...

    def group_effects(self, factor: str | None, ci_prob: float) -> pd.DataFrame: ...

    def inclusion(self) -> pd.DataFrame: ...

    def states(self, kind: Any) -> Any: ...

    def error_density(self, *, ci_prob: float) -> pd.DataFrame: ...


class Plots:
    """Plots of a fit, as in ``fit.plot.fan("x")``.

    In a plot over covariates, the others are held at the values in `at`, or else at their median
    or most frequent level. The plotted observations vary in all covariates, so with several
    covariates they scatter more widely than the bands. A component has one colour in all plots.
    """

    def __init__(self, fit: PlotSource) -> None:
        self._fit, self._data = fit, fit.draws.spec.data
        self._support = fit.draws.spec.family.support

    def histogram(
        self, bins: Any = None, *, log: bool | None = None, ax: Axes | None = None
    ) -> Axes:
        """Plot a histogram of y, with each component's weighted density and their total.

        A curve is the posterior mean of ω_k(x)·f_k(y | x), averaged over the training rows with
        their weights. Counts have probabilities, and the legend states any point mass. A row with
        an interval, or with its own censoring bound, is spread over the bins as the fit predicts.
        The atoms of a Dirichlet process have only the total.

        Parameters
        ----------
        bins : int or sequence of float, optional
            The approximate number of bins, or their edges. Without edges, far outliers are omitted.
        log : bool, optional
            Whether to show the density of log y on a log axis. By default a skewed positive amount
            is shown so.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. The default is a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        return plot_histogram(self._fit.draws, bins, log, ax)

    def components(
        self,
        x: str,
        *,
        at: Mapping[str, Any] | None = None,
        ci_prob: float = 0.89,
        log: bool | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Plot each component's mean over a covariate, with the rows coloured by membership.

        A line is drawn where its component's weight is at least 0.01, and at least a tenth of its
        maximum along `x`. A row has the colour of its most probable component given y.

        Parameters
        ----------
        x, at, ci_prob, ax
            As in `mean`.
        log : bool, optional
            Whether y has a log axis. By default a skewed amount has one.

        Returns
        -------
        matplotlib.axes.Axes

        Raises
        ------
        ValueError
            For the atoms of a Dirichlet process, which have no labels.
        """
        grid = covariates.build_grid(self._data, x)
        predict = partial(self._fit.predict_long_run, covariates.build_rows(self._data, [grid], at))
        return components.plot_component_means(self._fit.draws, grid, predict, ci_prob, log, ax)

    def mean(
        self,
        x: str,
        z: str | None = None,
        *,
        values: Sequence[Any] | None = None,
        at: Mapping[str, Any] | None = None,
        ci_prob: float = 0.89,
        surface: bool = False,
        observations: bool | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Plot the conditional mean of y over one or two covariates, with a credible band.

        Parameters
        ----------
        x : str
            The covariate on the horizontal axis. A factor gives points with intervals.
        z : str, optional
            A second covariate or a grouping factor, with a line and a band for each of `values`.
        values : sequence, optional
            Values of `z`. The default is its first 10 levels, or its 10%, 50% and 90% quantiles.
        at : mapping, optional
            Values of other covariates, by name.
        ci_prob : float
            The probability of the pointwise equal-tailed interval.
        surface : bool
            Whether to draw contours over numeric `x` and `z` instead, without intervals.
        observations : bool, optional
            Whether to draw the training rows, instead of a rug. By default they are drawn if the
            model has no further covariates.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. The default is a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        options = ConditionalOptions(values, at, ci_prob, surface, observations)
        return plot_conditional(self._data, self._fit.predict_long_run, None, x, z, options, ax)

    def quantile(
        self,
        x: str,
        q: float | Sequence[float] = 0.5,
        z: str | None = None,
        *,
        values: Sequence[Any] | None = None,
        at: Mapping[str, Any] | None = None,
        ci_prob: float = 0.89,
        surface: bool = False,
        observations: bool | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Plot a conditional quantile of y over one or two covariates, with a credible band.

        The line is the predictive quantile, and the band is that of the quantile given the
        parameters, as in `Predictive.interval`.

        Parameters
        ----------
        x, z, values, at, ci_prob, surface, observations, ax
            As in `mean`.
        q : float or sequence of float
            A level strictly between 0 and 1 or, without `z`, several.

        Returns
        -------
        matplotlib.axes.Axes
        """
        levels = validate_quantile_levels(q).tolist()
        options = ConditionalOptions(values, at, ci_prob, surface, observations)
        return plot_conditional(self._data, self._fit.predict_long_run, levels, x, z, options, ax)

    def fan(
        self,
        x: str,
        at: Mapping[str, Any] | None = None,
        probs: Sequence[float] = (0.5, 0.8, 0.95),
        ax: Axes | None = None,
    ) -> Axes:
        """Plot the predictive median and quantile bands over a covariate, with the observations.

        Parameters
        ----------
        x : str
            A numeric covariate.
        at : mapping, optional
            Values of other covariates, by name.
        probs : sequence of float
            The probabilities of the equal-tailed bands.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. The default is a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        grid = covariates.build_numeric_grid(self._data, x)
        predictive = self._fit.predict_long_run(covariates.build_rows(self._data, [grid], at))
        ax = prepare_axes(ax, x, self._data.response)
        bands.plot_quantile_bands(ax, grid.positions, predictive, probs)
        return self._add_observations(ax, grid)

    def regions(
        self,
        x: str,
        at: Mapping[str, Any] | None = None,
        probs: Sequence[float] = (0.68, 0.95),
        ax: Axes | None = None,
    ) -> Axes:
        """Plot highest-density regions of y over a covariate, with the observations.

        Parameters
        ----------
        x, at, ax
            As in `fan`.
        probs : sequence of float
            The probabilities of the regions.

        Returns
        -------
        matplotlib.axes.Axes
        """
        grid = covariates.build_numeric_grid(self._data, x)
        rows = covariates.build_rows(self._data, [grid], at)
        ax = prepare_axes(ax, x, self._data.response)
        bands.plot_density_regions(ax, grid.positions, self._fit.draws, rows, probs)
        return self._add_observations(ax, grid)

    def densities(
        self,
        x: str,
        values: Sequence[Any] | None = None,
        at: Mapping[str, Any] | None = None,
        ax: Axes | None = None,
        *,
        log: bool | None = None,
    ) -> Axes:
        """Plot the predictive density of y at several values of a covariate.

        Parameters
        ----------
        x : str
            A numeric or categorical covariate.
        values : sequence, optional
            Values of `x`. The default is its first 10 levels, or its 10%, 50% and 90% quantiles.
        at, ax
            As in `fan`.
        log : bool, optional
            As in `histogram`.

        Returns
        -------
        matplotlib.axes.Axes
        """
        grid = covariates.select_values(self._data, x, values)
        predictive = self._fit.predict_long_run(covariates.build_rows(self._data, [grid], at))
        log = response.resolve_log_scale(self._data, self._support, log)
        ax = response.prepare_density_axes(ax, self._data, self._support, log)
        plot_densities(ax, grid, predictive, self._support, log)
        return ax

    def gate(
        self,
        x: str,
        at: Mapping[str, Any] | None = None,
        ci_prob: float = 0.89,
        ax: Axes | None = None,
    ) -> Axes:
        """Plot each component's weight over a covariate, with a posterior interval.

        Parameters
        ----------
        x, at, ci_prob, ax
            As in `mean`.

        Returns
        -------
        matplotlib.axes.Axes
        """
        grid = covariates.build_grid(self._data, x)
        predictive = self._fit.predict_long_run(covariates.build_rows(self._data, [grid], at))
        return components.plot_component_weights(self._fit.draws, grid, predictive, ci_prob, ax)

    def smooth(
        self,
        term: str | None = None,
        *,
        parameter: str | None = None,
        component: Any = None,
        at: Mapping[str, Any] | None = None,
        ci_prob: float = 0.89,
        ax: Axes | None = None,
    ) -> Axes:
        """Plot a smooth with its linear part, on the link scale, with a credible band.

        The function has mean 0 over the training rows. Components that do not share it each have a
        line, as do the levels of a `by` factor. A smooth of two covariates is drawn as contours.

        Parameters
        ----------
        term : str, optional
            The smooth, as in ``"s(x)"``, or its covariate. It may be omitted if there is only one.
        parameter : str, optional
            A parameter's name, or "gate". The default is the first that has the smooth.
        component : optional
            The only component to draw, as labelled in `Fit.summary`.
        at : mapping, optional
            The only value of a `by` column to draw, by name.
        ci_prob, ax
            As in `mean`.

        Returns
        -------
        matplotlib.axes.Axes
        """
        return plot_smooth(self._fit.draws, term, parameter, component, at, ci_prob, ax)

    def group_effects(
        self,
        factor: str | None = None,
        *,
        term: str | None = None,
        parameter: str | None = None,
        ci_prob: float = 0.89,
        ax: Axes | None = None,
    ) -> Axes:
        """Plot the effect of each level of a grouping factor, sorted, with a credible interval.

        The levels have no labels if there are over 60, or too many for the height of `ax`.

        Parameters
        ----------
        factor, ci_prob
            As in `Fit.group_effects`.
        term, parameter : str, optional
            The effect, such as "Intercept", and its parameter. Each defaults to the first in
            `Fit.group_effects`.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. The default is a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        spec, effects = self._fit.draws.spec, self._fit.group_effects(factor, ci_prob)
        return forest.plot_group_effects(spec, effects, factor, term, parameter, ci_prob, ax)

    def coefficients(
        self,
        parameter: str | None = None,
        *,
        terms: Sequence[str] | None = None,
        standardize: bool = False,
        ci_prob: float = 0.89,
        ax: Axes | None = None,
    ) -> Axes:
        """Plot the means and credible intervals of `Fit.summary` as a forest plot.

        Parameters
        ----------
        parameter : str, optional
            The only parameter to show.
        terms : sequence of str, optional
            Terms of the summary, such as "Intercept" or "sd(Intercept | g)". The default is the
            slopes or, if there are none, all terms of the first parameter.
        standardize : bool
            Whether to multiply each slope by the sd of its column, so that their sizes compare.
        ci_prob : float
            The probability of the equal-tailed interval.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. The default is a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        spec, summary = self._fit.draws.spec, self._fit.summary(ci_prob)
        return forest.plot_coefficients(spec, summary, parameter, terms, standardize, ci_prob, ax)

    def inclusion(self, top: int = 30, ax: Axes | None = None) -> Axes:
        """Plot the posterior inclusion probability of each term in each parameter.

        Parameters
        ----------
        top : int
            The number of terms to show, chosen by their largest inclusion probability.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. The default is a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        return forest.plot_inclusion(self._fit.inclusion(), top, ax)

    def regimes(self, kind: Any = "smoothed", series: Any = None, ax: Axes | None = None) -> Axes:
        """Plot y over time, in front of the Markov states' stacked probabilities on a second axis.

        Parameters
        ----------
        kind : {"smoothed", "filtered", "predicted"}
            As in `Fit.states`.
        series : optional
            The label of the series, if the model has several.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. The default is a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        validate_names([kind], ("smoothed", "filtered", "predicted"), "`kind` of states")
        probabilities = self._fit.states(kind)
        label = self._fit.draws.forecast_state.resolve_series_label(series)
        return plot_state_probabilities(self._fit.draws.spec, probabilities, label, ax)

    def error_density(self, ci_prob: float = 0.89, ax: Axes | None = None) -> Axes:
        """Plot the density of the errors of a model with atoms, with a posterior interval.

        Parameters
        ----------
        ci_prob : float
            The probability of the pointwise equal-tailed interval.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. The default is a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        table = self._fit.error_density(ci_prob=ci_prob)
        return plot_error_density(table, self._fit.draws.spec.parts[-1].data.response, ci_prob, ax)

    def rootogram(self, **options: Any) -> Any:
        """Plot the predicted and observed frequency of each count.

        Parameters
        ----------
        **options
            Passed to `arviz.plot_ppc_rootogram`.

        Returns
        -------
        arviz.PlotCollection
        """
        if not self._support.is_discrete:
            raise ValueError("`plot.rootogram` requires a count family. Use `fit.plot.pit()`.")
        from arviz_plots import plot_ppc_rootogram

        return plot_ppc_rootogram(sample_replicates(self._fit.draws), **options)

    def pit(self, **options: Any) -> Any:
        """Plot how far the training rows' P(Y ≤ y) deviates from a uniform distribution.

        Parameters
        ----------
        **options
            Passed to `arviz.plot_ppc_pit`.

        Returns
        -------
        arviz.PlotCollection
        """
        from arviz_plots import plot_ppc_pit

        return plot_ppc_pit(sample_replicates(self._fit.draws), **options)

    def _add_observations(self, ax: Axes, grid: covariates.Grid) -> Axes:
        response.plot_observations(ax, self._data, grid)
        response.label_response_levels(ax, self._data)
        add_legend(ax)
        return ax
