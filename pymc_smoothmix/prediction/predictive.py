"""The public posterior predictive distribution, with pandas labels."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.special import softmax

from pymc_smoothmix.array_types import Floats, Ints
from pymc_smoothmix.prediction.heavy_tails import compute_interval
from pymc_smoothmix.prediction.highest_density import find_highest_density_regions
from pymc_smoothmix.prediction.intervals import (
    compute_equal_tailed_interval,
    get_interval_column_names,
)
from pymc_smoothmix.prediction.mixtures.base import PredictiveMixture
from pymc_smoothmix.prediction.mixtures.conditional import iter_conditional_draws
from pymc_smoothmix.prediction.mixtures.interface import RowDistribution
from pymc_smoothmix.prediction.quantiles import compute_quantiles, validate_quantile_levels
from pymc_smoothmix.prediction.risk import (
    compute_expected_shortfall,
    compute_value_at_risk,
    estimate_crps,
)
from pymc_smoothmix.validation import validate_boolean, validate_names, validate_positive_integer

_METHODS_WITH_INTERVALS = (
    *("mean", "variance", "pdf", "cdf", "exceedance", "quantile"),
    *("value_at_risk", "expected_shortfall", "limited_expected_value"),
)
_METHODS_OF_Y = ("pdf", "cdf", "exceedance", "limited_expected_value")


class Predictive:
    """The distribution p(y | x, data) of some rows, averaged over posterior draws and components.

    `Fit.predict` returns it. Every result has the rows' index.

    A method's argument `y` defaults to the rows' response. A scalar, or one value for each row,
    gives a Series. A 2-D array (row, point) gives a DataFrame, and a single row of points is
    broadcast to all rows, as in ``pdf([grid])``.

    Attributes
    ----------
    index : pandas.Index
        The labels of the rows.
    """

    def __init__(
        self,
        mixture: RowDistribution,
        index: pd.Index,
        y: Floats | None,
        get_labels: Callable[[], Ints] | None = None,
    ) -> None:
        # `get_labels` returns each component's raw label (draw, component). It is a function
        # because relabelling is expensive and only `membership` needs it.
        self._mixture, self._response_mixture = mixture.drop_intervals(), mixture
        self.index, self._y, self._get_labels = index, y, get_labels

    def __repr__(self) -> str:
        return f"<Predictive distribution of {len(self.index):,} rows>"

    def logpdf(self, y: Any = None) -> pd.Series | pd.DataFrame:
        """Return the log density, or the log probability of a count or a point mass.

        Parameters
        ----------
        y : float or array-like, optional
            The points, as described under `Predictive`.

        Returns
        -------
        pandas.Series or pandas.DataFrame
            The values, which are −inf outside the support.
        """
        return self._evaluate(y, self._get_mixture(y).logpdf, "logpdf")

    def pdf(self, y: Any = None) -> pd.Series | pd.DataFrame:
        """Return the density, or the probability of a count or a point mass.

        Parameters
        ----------
        y : float or array-like, optional
            The points, as described under `Predictive`.

        Returns
        -------
        pandas.Series or pandas.DataFrame
        """
        logpdf = self._get_mixture(y).logpdf
        return self._evaluate(y, lambda rows, y: np.exp(logpdf(rows, y)), "pdf")

    def cdf(self, y: Any = None) -> pd.Series | pd.DataFrame:
        """Return P(Y ≤ y).

        Parameters
        ----------
        y : float or array-like, optional
            The points, as described under `Predictive`.

        Returns
        -------
        pandas.Series or pandas.DataFrame
        """
        return self._evaluate(self._require_exact(y), self._mixture.cdf, "cdf")

    def exceedance(self, y: Any = None) -> pd.Series | pd.DataFrame:
        """Return P(Y > y). In a two-part model, its value at 0 is the participation probability.

        Parameters
        ----------
        y : float or array-like, optional
            The thresholds, as described under `Predictive`.

        Returns
        -------
        pandas.Series or pandas.DataFrame
        """
        return self._evaluate(self._require_exact(y), self._mixture.survival, "exceedance")

    def mean(self) -> pd.Series:
        """Return E[Y], or the posterior median of E[Y | parameters] if its mean does not exist.

        The median is used for lognormal, Pareto and t components, and if outlying draws dominate.

        Returns
        -------
        pandas.Series
        """
        return pd.Series(self._mixture.mean(), self.index, name="mean")

    def variance(self) -> pd.Series:
        """Return Var[Y], reduced over the posterior draws in the same way as `mean`.

        Returns
        -------
        pandas.Series
            The variances, which are infinite or NaN where they do not exist.
        """
        return pd.Series(self._mixture.variance(), self.index, name="variance")

    def interval(
        self, name: str, *value: Any, ci_prob: float = 0.89, **options: Any
    ) -> pd.DataFrame:
        """Return another method's result, with a posterior interval for that quantity.

        The interval describes the quantity given the parameters, from at most 1,000 draws. An
        example is ``interval("quantile", 0.9)``.

        Parameters
        ----------
        name : str
            "mean", "variance", "pdf", "cdf", "exceedance", "quantile", "value_at_risk",
            "expected_shortfall" or "limited_expected_value".
        *value
            That method's positional argument: one level, one y, or one y for each row.
        ci_prob : float
            The probability of the equal-tailed interval.
        **options
            That method's `tail` and `as_loss`.

        Returns
        -------
        pandas.DataFrame
            The column `name` and the two bounds.
        """
        validate_names([name], _METHODS_WITH_INTERVALS, "quantity")
        estimate = getattr(self, name)(*value, **options)
        if not isinstance(estimate, pd.Series) or options.keys() - {"tail", "as_loss"}:
            raise ValueError(
                f"`interval` takes one level, or one y for each row, as the positional argument "
                f"after {name!r}. Only `tail` and `as_loss` are passed on as keywords."
            )
        y = self._resolve_row_values(*value or [None]) if name in _METHODS_OF_Y else None
        mixture = self._get_mixture(*value or [None]) if name == "pdf" else self._mixture

        def evaluate(single_draw: RowDistribution, rows: Ints) -> Floats:
            conditional = Predictive(single_draw, pd.Index(single_draw.rows), None)
            arguments = value if y is None else [y[rows]]
            return getattr(conditional, name)(*arguments, **options).to_numpy()

        mixture, bounds = mixture.restrict_for_moments().thin_draws(), np.empty((2, len(estimate)))
        for rows, draws in iter_conditional_draws(mixture, mixture.rows, statistic=evaluate):
            bounds[:, rows] = compute_interval(draws[:, mixture.representative_draws], ci_prob)
        columns = dict(zip(get_interval_column_names(ci_prob), bounds, strict=True))
        return pd.DataFrame({name: estimate, **columns})

    def mean_interval(self, ci_prob: float = 0.89) -> pd.DataFrame:
        """Return each row's `mean`, with a posterior interval.

        Parameters
        ----------
        ci_prob : float
            The probability of the equal-tailed interval.

        Returns
        -------
        pandas.DataFrame
            The column "mean" and the two bounds.
        """
        table = np.empty((len(self.index), 3))
        for rows, mean_draws in self._mixture.iter_mean_draws(self._mixture.rows):
            table[rows] = self._summarize_means(mean_draws, ci_prob)
        return pd.DataFrame(table, self.index, ["mean", *get_interval_column_names(ci_prob)])

    def average(self, ci_prob: float = 0.89) -> pd.Series:
        """Return the average of E[Y] over the rows, with a posterior interval.

        The average uses the rows' frequency weights, if they have any.

        Parameters
        ----------
        ci_prob : float
            The probability of the equal-tailed interval.

        Returns
        -------
        pandas.Series
            The entry "mean" and the two bounds.
        """
        if self.index.empty:
            raise ValueError("`average` requires at least one row; this prediction has none.")
        weights = self._mixture.row_weights
        weights = weights / weights.sum()
        with np.errstate(over="ignore", invalid="ignore"):
            chunks = self._mixture.iter_mean_draws(self._mixture.rows)
            draws = sum(weights[rows] @ means for rows, means in chunks)
        (values,) = self._summarize_means(np.array([draws]), ci_prob)
        return pd.Series(values, ["mean", *get_interval_column_names(ci_prob)], name="average")

    def quantile(self, q: Any) -> pd.Series | pd.DataFrame:
        """Return the smallest y with P(Y ≤ y) ≥ `q`.

        Parameters
        ----------
        q : float or sequence of float
            Levels strictly between 0 and 1.

        Returns
        -------
        pandas.Series or pandas.DataFrame
            A Series for a scalar `q`, else one column for each level.
        """
        levels = validate_quantile_levels(q)
        table = pd.DataFrame(compute_quantiles(self._mixture, levels), self.index, columns=levels)
        return table if np.ndim(q) else table.iloc[:, 0]

    def highest_density(self, prob: float = 0.95) -> pd.DataFrame:
        """Return the smallest region that contains Y with probability `prob`.

        Parameters
        ----------
        prob : float
            The probability of the region, strictly between 0 and 1.

        Returns
        -------
        pandas.DataFrame
            The columns "lower", "upper" and "probability", indexed by row and "interval". A
            multimodal row can have several intervals.
        """
        (prob,) = validate_quantile_levels(prob)
        records = find_highest_density_regions(self._mixture.thin_draws(), prob)
        table = pd.DataFrame(records, columns=["row", "lower", "upper", "probability"])
        rows = table.pop("row").astype(int)
        interval_index = pd.Index(rows.groupby(rows).cumcount(), name="interval")
        return table.set_axis(self.index[rows.to_numpy()]).set_index(interval_index, append=True)

    def limited_expected_value(self, limit: Any) -> pd.Series:
        """Return E[min(Y, limit)].

        Parameters
        ----------
        limit : float or array-like
            One finite limit, or one for each row.

        Returns
        -------
        pandas.Series
        """
        limits = self._resolve_row_values(limit)
        if np.isinf(limits).any():
            raise ValueError("`limit` must be finite. For the mean without a limit, use `mean`.")
        values = limits - self._mixture.compute_expected_excess(limits, upper=False)
        return pd.Series(values, self.index, name="limited_expected_value")

    def crps(self, y: Any = None) -> pd.Series:
        """Return the continuous ranked probability score, `E|Y − y| − ½·E|Y − Y′|`.

        It is estimated from 2,000 draws of Y, and has the units of y. Lower is better.

        Parameters
        ----------
        y : float or array-like, optional
            One outcome, or one for each row. The default is the rows' response.

        Returns
        -------
        pandas.Series
        """
        scores = estimate_crps(self._mixture, self._resolve_row_values(self._require_exact(y)))
        return pd.Series(scores, self.index, name="crps")

    def membership(self, given_y: Any = False, ci_prob: float | None = None) -> pd.DataFrame:
        """Return the probability of each component, numbered as in `Fit.summary`.

        Parameters
        ----------
        given_y : bool or array-like
            False conditions on x only. True also conditions on the rows' response, and values of y
            condition on those values.
        ci_prob : float, optional
            The probability of an equal-tailed interval to add for each component.

        Returns
        -------
        pandas.DataFrame
            One column for each component. With `ci_prob`, the columns are (statistic, component).

        Raises
        ------
        ValueError
            For a forecast, a stack or a Dirichlet process, whose components have no labels.
        """
        mixture = self._response_mixture if given_y is True else self._mixture
        if not (self._get_labels and isinstance(mixture, PredictiveMixture) and mixture.has_labels):
            raise ValueError(
                "`membership` requires all the labelled components of one fit. Those of a forecast "
                "or a stack, and the atoms of a Dirichlet process, have no labels."
            )
        if given_y is False or (given_y is True and mixture.is_conditioned_on_y):
            eta_chunks = mixture.iter_eta_chunks(mixture.rows)
            chunks = ((rows, softmax(eta[-1], axis=0)) for rows, eta in eta_chunks)
        else:
            y = self._resolve_row_values(None if given_y is True else given_y)
            posterior_chunks = mixture.iter_responsibilities(mixture.rows, y)
            chunks = ((rows, responsibilities) for rows, _, responsibilities in posterior_chunks)
        statistics = ["mean", *(get_interval_column_names(ci_prob) if ci_prob else ())]
        labels = self._get_labels()
        table = np.empty((len(self.index), len(statistics), labels.shape[1]))
        for rows, probabilities in chunks:
            draws = np.take_along_axis(
                mixture.sum_histories(probabilities), labels.T[:, None], axis=0
            ).T
            bounds = compute_equal_tailed_interval(draws, ci_prob) if ci_prob else ()
            table[rows] = np.stack([draws.mean(axis=0), *bounds], axis=1)
        columns = pd.MultiIndex.from_product(
            [statistics, range(labels.shape[1])], names=[None, "component"]
        )
        result = pd.DataFrame(table.reshape(len(table), len(columns)), self.index, columns)
        return result if ci_prob else result.droplevel(0, axis="columns")

    def value_at_risk(
        self, level: Any, *, tail: Literal["lower", "upper"], as_loss: bool = False
    ) -> pd.Series | pd.DataFrame:
        """Return the quantile of Y with probability 1 − `level` beyond it in the given `tail`.

        Parameters
        ----------
        level : float or sequence of float
            Confidence levels in [0.5, 1), such as 0.99 for the worst 1%.
        tail : {"lower", "upper"}
            Use "lower" for returns and "upper" for claims.
        as_loss : bool
            Whether to negate a value in the lower tail, so that a negative return is a positive
            loss. By default the result is a value of y.

        Returns
        -------
        pandas.Series or pandas.DataFrame
            A Series for a scalar `level`, else one column for each level.
        """
        values = compute_value_at_risk(self._mixture, level, tail)
        return self._format_risk_measure(values, "value_at_risk", level, tail, as_loss)

    def expected_shortfall(
        self, level: Any, *, tail: Literal["lower", "upper"], as_loss: bool = False
    ) -> pd.Series | pd.DataFrame:
        """Return the mean of Y over the worst 1 − `level` of its distribution.

        It is the value at risk plus the expected excess beyond it divided by 1 − `level`, a
        definition that also applies to counts.

        Parameters
        ----------
        level, tail, as_loss
            As in `value_at_risk`.

        Returns
        -------
        pandas.Series or pandas.DataFrame
            A Series for a scalar `level`, else one column for each level.
        """
        values = compute_expected_shortfall(self._mixture, level, tail)
        return self._format_risk_measure(values, "expected_shortfall", level, tail, as_loss)

    def sample(self, n: int, random_seed: Any = None) -> pd.DataFrame:
        """Draw values of Y for each row.

        Parameters
        ----------
        n : int
            The number of draws.
        random_seed : int or numpy.random.Generator, optional
            The seed.

        Returns
        -------
        pandas.DataFrame
            `n` columns. All rows of a column share one posterior draw of the parameters.
        """
        n, rng = validate_positive_integer("n", n), np.random.default_rng(random_seed)
        return pd.DataFrame(self._mixture.sample(self._mixture.rows, n, rng), self.index)

    def _get_mixture(self, y: Any) -> RowDistribution:
        """A row's interval belongs to its own response, and not to another `y`."""
        return self._response_mixture if y is None else self._mixture

    def _require_exact(self, y: Any) -> Any:
        """Return `y`, or raise if it is left to rows that are interval-censored."""
        if y is None and self._response_mixture.has_interval_rows:
            raise ValueError("The response of some rows is known only by its `interval`: pass `y`.")
        return y

    def _summarize_means(self, mean_draws: Floats, ci_prob: float) -> Floats:
        """Return the estimate and the two bounds (row, 3) from `mean_draws` (row, draw)."""
        bounds = compute_interval(mean_draws[:, self._mixture.representative_draws], ci_prob)
        return np.column_stack([self._mixture.summarize_mean_draws(mean_draws), *bounds])

    def _format_risk_measure(
        self, values: Floats, name: str, level: Any, tail: str, as_loss: bool
    ) -> pd.Series | pd.DataFrame:
        validate_boolean(as_loss, "as_loss")
        name = f"{name} ({tail} tail, {'as a loss' if as_loss else 'as y'})"
        signed = -values if as_loss and tail == "lower" else values
        table = pd.DataFrame(signed, self.index, pd.Index(np.atleast_1d(level), name=name))
        return table if np.ndim(level) else table.iloc[:, 0].rename(name)

    def _evaluate(
        self, y: Any, function: Callable[[Ints, Floats], Floats], name: str
    ) -> pd.Series | pd.DataFrame:
        """Evaluate `function(rows, y)` at the user's `y`, and label the result."""
        values, rows = self._resolve_y(y), self._mixture.rows
        if values.ndim < 2:
            result = function(rows, np.broadcast_to(values, len(rows)))
            return pd.Series(result, self.index, name=name)
        shape = (len(rows), values.shape[1])
        result = function(rows.repeat(shape[1]), np.broadcast_to(values, shape).ravel())
        columns = values[0] if len(values) == 1 else getattr(y, "columns", None)
        return pd.DataFrame(result.reshape(shape), self.index, columns=columns)

    def _resolve_row_values(self, y: Any) -> Floats:
        """Return the user's `y` with exactly one value for each row."""
        return np.broadcast_to(self._resolve_y(y), len(self.index))

    def _resolve_y(self, y: Any) -> Floats:
        """Validate the user's `y`, align it by its index if possible, and return it as an array."""
        if y is None and (self._y is None or (len(self._y) and np.isnan(self._y).all())):
            raise ValueError("These rows have no response column: pass `y`.")
        has_other_index = isinstance(y, pd.Series | pd.DataFrame) and not y.index.equals(self.index)
        if has_other_index and y.index.is_unique and self.index.isin(y.index).all():
            y = y.loc[self.index]
        values = np.asarray(self._y if y is None else y, dtype=float)
        if values.ndim > 2 or (values.ndim and len(values) not in (1, len(self.index))):
            raise ValueError(
                f"`y` has shape {values.shape}, but there are {len(self.index)} rows. Pass one "
                "value for each row, or wrap a grid for all rows in a list, as in `pdf([grid])`."
            )
        if np.isnan(values).any():
            raise ValueError(f"`y` has {np.isnan(values).sum()} missing value(s).")
        return values
