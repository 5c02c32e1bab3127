"""`SmoothMixtureRegressor`, the scikit-learn estimator."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from pymc_smoothmix.array_types import Floats
from pymc_smoothmix.ensemble.families import CandidateFamily, choose_families
from pymc_smoothmix.ensemble.search import Budget, ModelSearch
from pymc_smoothmix.inference.blas import limit_blas_threads
from pymc_smoothmix.prediction.predictive import Predictive
from pymc_smoothmix.validation import validate_names, validate_positive_integer

try:
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.utils import check_consistent_length, check_random_state
    from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d

    from pymc_smoothmix.ensemble.features import read_new_features, read_training_features
except ModuleNotFoundError as error:
    error.add_note("`SmoothMixtureRegressor` needs the extra `sklearn`: install scikit-learn.")
    raise


class SmoothMixtureRegressor(RegressorMixin, BaseEstimator):
    """Estimate the conditional distribution p(y | x), with nothing to tune.

    It fits additive models, then selected interactions, then mixtures of experts with more and more
    components while the leave-one-out log score improves. It predicts by stacking all of them.

    `X` is a numeric array, or a pandas or polars frame that may have factors.

    Parameters
    ----------
    families : str, Family or list of them, optional
        The candidate families, which must have the same point masses. By default the values of y
        decide them.
    max_components : int, default 12
        The largest number of components.
    max_fits : int, default 12
        The largest number of models.
    max_seconds : float, optional
        The time after which no further fit starts. The result then depends on the machine's speed.
    draws : int, default 200
        The draws of each fit, which has one chain.
    scoring : {"r2", "log"}, default "r2"
        Whether `score`, and so a search by default, uses R² or `log_score`.
    random_state : int or numpy.random.RandomState, optional
        The seed.

    Attributes
    ----------
    stack_ : Stack
        The fits with their weights.
    fits_ : dict
        Each `Fit`, by name. Their chains are too short for inference on coefficients; for that, run
        ``smx.fit(fit.model)``.
    summary_ : pandas.DataFrame
        Each fit's `weight`, and its `loo_score` for a row.
    n_features_in_, feature_names_in_
        As for any scikit-learn estimator.
    """

    def __init__(
        self,
        families: CandidateFamily | Sequence[CandidateFamily] | None = None,
        *,
        max_components: int = 12,
        max_fits: int = 12,
        max_seconds: float | None = None,
        draws: int = 200,
        scoring: Literal["r2", "log"] = "r2",
        random_state: Any = None,
    ) -> None:
        self.families = families
        self.max_components = max_components
        self.max_fits = max_fits
        self.max_seconds = max_seconds
        self.draws = draws
        self.scoring = scoring
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Search for models, and stack them.

        Parameters
        ----------
        X : array-like or DataFrame-like
            The covariates (row, column), without missing values.
        y : array-like
            The response (row,).

        Returns
        -------
        SmoothMixtureRegressor
        """
        validate_names([self.scoring], ("r2", "log"), "`scoring`")
        budget, frame = self._build_budget(), read_training_features(self, X)
        response = name if isinstance(name := getattr(y, "name", None), str) and name else "y"
        while (response := response.replace("`", "'")) in frame:
            response += "_"
        values = self._read_response(y, frame, min_row_count=2)
        families: Any = self.families or choose_families(values)
        families = dict.fromkeys(families) if isinstance(families, list | tuple) else [families]
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        search = ModelSearch(frame.assign(**{response: values}), response, budget, rng)
        with limit_blas_threads():
            self.stack_, self.summary_ = search.run(list(families))
        self.fits_, self._training_frame = self.stack_.fits, frame
        self._response_range = np.ptp(values)
        return self

    def predict_distribution(self, X: Any) -> Predictive:
        """Return the predictive distribution of y.

        Parameters
        ----------
        X : array-like or DataFrame-like
            The covariates.

        Returns
        -------
        Predictive
            It has densities, probabilities, quantiles, risk measures and samples.
        """
        frame = self._read_features(X)  # first, since it checks that `stack_` exists
        return self.stack_.predict(frame)

    def predict(self, X: Any) -> Floats:
        """Return the predictive mean of y.

        A heavy-tailed fit may have a huge mean or none. In each row, a fit is therefore left out if
        its mean is further from the fits' median than the range of the training y.

        Parameters
        ----------
        X : array-like or DataFrame-like
            The covariates.

        Returns
        -------
        numpy.ndarray
            The means (row,). Where no fit has a mean, it holds the predictive median.
        """
        frame = self._read_features(X)
        means = pd.DataFrame(np.array([fit.predict(frame).mean() for fit in self.fits_.values()]))
        means = means.replace([-np.inf, np.inf], np.nan)  # (fit, row)
        is_outlier = (
            means.sub(means.quantile(0.5, interpolation="lower")).abs() > self._response_range
        )
        means, weights = means.mask(is_outlier), self.stack_.weights.to_numpy()
        result = np.array(weights @ means.fillna(0) / (weights @ means.notna()))
        if (is_undefined := np.isnan(result)).any():
            result[is_undefined] = self.stack_.predict(frame[is_undefined]).quantile(0.5)
        return result

    def predict_quantiles(self, X: Any, quantiles: Any = (0.05, 0.5, 0.95)) -> Floats:
        """Return predictive quantiles of y.

        Parameters
        ----------
        X : array-like or DataFrame-like
            The covariates.
        quantiles : float or sequence of float
            Levels strictly between 0 and 1.

        Returns
        -------
        numpy.ndarray
            The quantiles (row, level), or (row,) for a scalar level.
        """
        return np.array(self.predict_distribution(X).quantile(quantiles))

    def log_score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the mean log predictive density or probability of `y`. Higher is better.

        Parameters
        ----------
        X, y
            As in `fit`. The rows are matched by position.
        sample_weight : array-like, optional
            The weight of each row in the mean.

        Returns
        -------
        float
        """
        predictive = self.predict_distribution(X)
        scores = predictive.logpdf(self._read_response(y, predictive.index, min_row_count=1))
        return float(np.average(scores, weights=sample_weight))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the R² of `predict`, or `log_score` if `scoring` is "log".

        Parameters
        ----------
        X, y, sample_weight
            As in `log_score`.

        Returns
        -------
        float
        """
        return (self.log_score if self.scoring == "log" else super().score)(X, y, sample_weight)

    def _build_budget(self) -> Budget:
        seconds = np.inf if self.max_seconds is None else self.max_seconds
        if not (isinstance(seconds, Real) and float(seconds) >= 0):
            raise ValueError(f"`max_seconds` must be a non-negative number, not {seconds!r}.")
        return Budget(
            validate_positive_integer("max_components", self.max_components),
            validate_positive_integer("max_fits", self.max_fits),
            float(seconds),
            validate_positive_integer("draws", self.draws),
        )

    def _read_features(self, X: Any) -> pd.DataFrame:
        check_is_fitted(self, "stack_")
        return read_new_features(self, X, self._training_frame)

    def _read_response(self, y: Any, rows: Any, min_row_count: int) -> Floats:
        options = {"ensure_2d": False, "ensure_min_samples": min_row_count, "input_name": "y"}
        values = check_array(column_or_1d(y, warn=True), dtype=np.float64, copy=True, **options)
        check_consistent_length(rows, values)
        return values
