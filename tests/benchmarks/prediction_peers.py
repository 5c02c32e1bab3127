"""NGBoost, mgcv and quantile LightGBM, as an informed user would run them.

Each function takes the training covariates, their y and the test covariates, and returns a
`PeerPrediction`. The boosted models stop early on a fifth of the training rows. If y is positive,
NGBoost and mgcv also fit log y, and keep the better fit by validation score and by AIC.
"""

import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.model_selection import train_test_split

LEVELS = np.arange(1, 20) / 20
MAX_TREES = 3000

GAM_SCRIPT = """
suppressMessages(library(mgcv))
data <- read.csv("data.csv", stringsAsFactors = TRUE)
train <- droplevels(data[!is.na(data$y), ])
test <- data[is.na(data$y), ]
covariates <- Filter(function(x) length(unique(train[[x]])) > 1, setdiff(names(data), "y"))
for (x in covariates) if (is.factor(train[[x]])) {
  test[[x]] <- factor(test[[x]], levels(train[[x]]))
  test[[x]][is.na(test[[x]])] <- names(which.max(table(train[[x]])))
} else {
  # An extrapolated scale would make a few rows dominate the score.
  test[[x]] <- pmin(pmax(test[[x]], min(train[[x]])), max(train[[x]]))
}
build_terms <- function(max_size) {
  size <- max(3, min(max_size, nrow(train) %/% (3 * length(covariates))))
  counts <- sapply(train[covariates], function(x) if (is.factor(x)) 0 else length(unique(x)))
  smooths <- sprintf('s(%s, bs = "cs", k = %d)', covariates, pmin(size, counts - 1))
  ifelse(counts < 5, covariates, smooths)
}
best <- NULL
start <- proc.time()
for (is_log in unique(c(FALSE, min(train$y) > 0))) {
  z <- if (is_log) log(train$y) else train$y
  train$z <- (z - mean(z)) / sd(z)
  formulas <- list(reformulate(build_terms(10), "z"), reformulate(build_terms(5)))
  model <- try(gam(formulas, gaulss(), train, optimizer = "efs"), silent = TRUE)
  if (inherits(model, "try-error")) next
  aic <- AIC(model) + 2 * (length(z) * log(sd(z)) + is_log * sum(z))
  if (is.null(best) || aic < best$aic[1]) {
    fitted <- predict(model, test, type = "response")
    best <- data.frame(mu = mean(z) + sd(z) * fitted[, 1], sigma = sd(z) / fitted[, 2], is_log, aic)
  }
}
best$seconds <- sum((proc.time() - start)[1:2])
write.csv(best, "prediction.csv")
"""


class PeerPrediction(NamedTuple):
    quantiles: np.ndarray  # (row, level)
    compute_log_probability: Callable | None  # (lower, upper) → log P(lower < Y ≤ upper) (row,)
    seconds: float  # of CPU time for the fit


def _build_normal_prediction(mu, sigma, is_log, seconds):
    def compute_log_probability(lower, upper):
        with np.errstate(divide="ignore"):
            bounds = np.log(np.maximum([lower, upper], 0)) if is_log else np.array([lower, upper])
            z = (bounds - mu) / sigma
            low, high = stats.norm.logcdf(np.where(z[0] > 0, -z[::-1], z))
            return high + np.log(-np.expm1(low - high))

    quantiles = stats.norm.ppf(LEVELS, mu[:, None], sigma[:, None])
    quantiles = np.exp(quantiles) if is_log else quantiles
    return PeerPrediction(quantiles, compute_log_probability, seconds)


def _encode_and_split(train, y, test):
    """Return dummy-coded covariates and y to fit and to validate on, and the test covariates."""
    x = pd.get_dummies(pd.concat([train, test]), dtype=float).to_numpy()
    return *train_test_split(x[: len(y)], y, test_size=0.2, random_state=0), x[len(y) :]


def predict_by_ngboost(train, y, test):
    from ngboost import NGBRegressor

    x_fit, x_valid, y_fit, y_valid, x_test = _encode_and_split(train, y, test)
    start, results = time.process_time(), []
    for is_log in {False, bool(y.min() > 0)}:
        z_fit, z_valid = (np.log(y_fit), np.log(y_valid)) if is_log else (y_fit, y_valid)
        center, scale = z_fit.mean(), z_fit.std()
        z_fit, z_valid = (z_fit - center) / scale, (z_valid - center) / scale
        model = NGBRegressor(n_estimators=MAX_TREES, verbose=False, random_state=0)
        model.fit(x_fit, z_fit, X_val=x_valid, Y_val=z_valid, early_stopping_rounds=50)
        tree_count = model.best_val_loss_itr + 1
        score = model.pred_dist(x_valid, tree_count).logpdf(z_valid).mean() - np.log(scale)
        score -= np.log(y_valid).mean() if is_log else 0
        parameters = model.pred_dist(x_test, tree_count).params
        mu, sigma = center + scale * parameters["loc"], scale * parameters["scale"]
        results.append((score, mu, sigma, is_log))
    _, *best = max(results, key=lambda result: result[0])
    return _build_normal_prediction(*best, time.process_time() - start)


def predict_by_gam(train, y, test):
    with tempfile.TemporaryDirectory() as directory:
        pd.concat([train.assign(y=y), test]).to_csv(Path(directory, "data.csv"), index=False)
        Path(directory, "gam.R").write_text(GAM_SCRIPT)
        subprocess.run(["Rscript", "gam.R"], cwd=directory, check=True, capture_output=True)
        table = pd.read_csv(Path(directory, "prediction.csv"))
    return _build_normal_prediction(
        table.mu.to_numpy(), table.sigma.to_numpy(), table.is_log[0], table.seconds[0]
    )


def predict_by_lightgbm(train, y, test):
    import lightgbm

    x_fit, x_valid, y_fit, y_valid, x_test = _encode_and_split(train, y, test)
    start, quantiles = time.process_time(), []
    options = {"objective": "quantile", "learning_rate": 0.05, "num_threads": 1, "verbose": -1}
    for level in LEVELS:
        model = lightgbm.train(
            options | {"alpha": level},
            lightgbm.Dataset(x_fit, y_fit),
            MAX_TREES,
            [lightgbm.Dataset(x_valid, y_valid)],
            callbacks=[lightgbm.early_stopping(50, verbose=False)],
        )
        quantiles.append(model.predict(x_test))
    return PeerPrediction(np.sort(np.transpose(quantiles)), None, time.process_time() - start)
