"""Score `SmoothMixtureRegressor` and its peers on the held-out rows of real data sets.

    python -m tests.benchmarks.prediction scores.jsonl [--half test] [--methods smoothmix gam]

It needs the dependency group `benchmark`, and R with mgcv. Results that the output file already
holds are not computed again.

The log score is the log probability of the interval that reaches halfway to the neighbouring values
of y in the data set, so a spike on a rounded value earns nothing. The CRPS is twice the mean
pinball loss at the levels 0.05, 0.10, …, 0.95, for all methods.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import pymc_smoothmix as smx
from tests.benchmarks import prediction_peers as peers
from tests.benchmarks.prediction_data import draw_prediction_cases
from tests.benchmarks.prediction_peers import LEVELS
from tests.benchmarks.real_data import HALVES


def compute_log_probability(predictive, lower, upper):
    """Return log P(lower < Y ≤ upper) (row,), from the nearer tail."""
    bounds = np.column_stack([lower, upper])
    cdf, survival = predictive.cdf(bounds).to_numpy(), predictive.exceedance(bounds).to_numpy()
    return np.log(np.where(cdf[:, 0] < 0.5, np.diff(cdf).ravel(), -np.diff(survival).ravel()))


def predict_by_smoothmix(train, y, test):
    start = time.process_time()
    estimator = smx.SmoothMixtureRegressor(random_state=0).fit(train, y)
    predictive, seconds = estimator.predict_distribution(test), time.process_time() - start
    return peers.PeerPrediction(
        predictive.quantile(LEVELS).to_numpy(),
        lambda lower, upper: compute_log_probability(predictive, lower, upper),
        seconds,
    )


METHODS = {
    "smoothmix": predict_by_smoothmix,
    "ngboost": peers.predict_by_ngboost,
    "gam": peers.predict_by_gam,
    "lightgbm": peers.predict_by_lightgbm,
}


def find_intervals(y):
    """Return the lower and upper ends (row,) of the interval around each value of `y`."""
    values, indices = np.unique(y.round(10 - int(np.log10(np.abs(y).max()))), return_inverse=True)
    padded = np.pad(values, 1, "reflect", reflect_type="odd")
    edges = (padded[1:] + padded[:-1]) / 2
    return edges[indices], edges[indices + 1]


def score_method(case, method):
    """Return the means over the held-out rows, and the mean CPU time of a fit."""
    lower, upper = find_intervals(case.y)
    tables = []
    for is_test in case.list_test_masks():
        x, y = case.covariates, case.y[is_test]
        prediction = METHODS[method](x[~is_test], case.y[~is_test], x[is_test])
        errors = y[:, None] - prediction.quantiles
        table = {
            "crps": 2 * np.maximum(LEVELS * errors, (LEVELS - 1) * errors).mean(axis=1),
            "coverage": (errors[:, 0] >= 0) & (errors[:, -1] <= 0),
            "seconds": prediction.seconds,
        }
        if prediction.compute_log_probability:
            table["log_score"] = prediction.compute_log_probability(lower[is_test], upper[is_test])
        tables.append(pd.DataFrame(table))
    return pd.concat(tables).mean(skipna=False).to_dict()


def compare_methods(results):
    """Return our gains and ratios against the peers, with one row for each data set."""
    table = results.pivot(index=["case", "rows"], columns="method").sort_index(level="rows")
    ours = table.xs("smoothmix", axis="columns", level="method")
    return pd.DataFrame(
        {
            "gain over NGBoost": ours.log_score - table.log_score.ngboost,
            "gain over gam": ours.log_score - table.log_score.gam,
            "CRPS / LightGBM": ours.crps / table.crps.lightgbm,
            "coverage": ours.coverage,
            "seconds": ours.seconds,
            "time / NGBoost": ours.seconds / table.seconds.ngboost,
        }
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--half", choices=HALVES, default="development")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    arguments = parser.parse_args()
    arguments.output.touch()
    records = [json.loads(line) for line in arguments.output.read_text().splitlines()]
    completed = {(record["case"], record["method"]) for record in records}
    cases = [case for case in draw_prediction_cases() if case.half == arguments.half]
    with threadpool_limits(1), arguments.output.open("a") as output:
        if "smoothmix" in arguments.methods:  # loads the compiled kernels
            score_method(min(cases, key=lambda case: len(case.y)), "smoothmix")
        for case in cases:
            for method in arguments.methods:
                if (case.name, method) not in completed:
                    records.append({"case": case.name, "rows": len(case.y), "method": method})
                    records[-1] |= score_method(case, method)
                    print(json.dumps(records[-1]), file=output, flush=True)
    results = pd.DataFrame(records)
    results = results[results.case.isin([case.name for case in cases])]
    if set(results.method) == set(METHODS):
        table = compare_methods(results)
        print(table.round(3).to_string(), table.agg(["mean", "median"]).round(3), sep="\n\n")


if __name__ == "__main__":
    main()
