"""Default fits of 200 real regressions match maximum likelihood for highly significant terms.

python -m tests.defaults.test_real_regressions [count] [seed]
"""

import sys
import warnings

import numpy as np
import pandas as pd
import pytest

import pymc_smoothmix as smx
from tests.defaults.real_regressions import FAMILIES, draw_regressions

SEED = 2027


def fit_default(regression, select):
    options = {"family": regression.family} | FAMILIES[regression.family][0]
    model = smx.smooth_mixture(regression.formula, regression.data, select=select, **options)
    with warnings.catch_warnings(action="ignore", category=smx.ConvergenceWarning):
        return smx.fit(model, draws=500, chains=2, cores=1, random_seed=1, quiet=True)


def compare_regression(regression):
    """Yield a record for each slope with |z| > 4, and each term with p < 1e-8."""
    reference, data = regression.reference, regression.data
    labels = {"source": regression.source, "family": regression.family, "rows": len(data)}
    slopes = [name for name in reference.params.index if name.startswith("x")]
    if significant_slopes := [name for name in slopes if abs(reference.tvalues[name]) > 4]:
        summary = fit_default(regression, select=False).summary().droplevel([0, 1])
        for name in significant_slopes:
            expected, se = reference.params[name], reference.bse[name]
            actual = summary.loc[name, "mean"] * (data[name].std() if name in data else 1)
            scaled_error = abs(actual - expected) / max(se, 0.02 * abs(expected))
            yield labels | {
                "check": "slope",
                "term": name,
                "statistic": expected / se,
                "value": scaled_error,
                "ok": scaled_error <= 1,
            }
    p_values = {}
    for term in data.columns[1:]:
        contrast = np.eye(len(reference.params))[
            reference.params.index.str.split("[").str[0] == term
        ]
        p_values[term] = float(reference.wald_test(contrast, scalar=True).pvalue)
    if significant_terms := [term for term, p in p_values.items() if p < 1e-8]:
        inclusion = fit_default(regression, select=True).inclusion().droplevel(0)["probability"]
        for term in significant_terms:
            value = inclusion[term]
            yield labels | {
                "check": "inclusion",
                "term": term,
                "statistic": p_values[term],
                "value": value,
                "ok": value > 0.9,
            }


def run_study(regression_count, seed):
    regressions = list(draw_regressions(regression_count, seed))
    assert len(regressions) == regression_count
    table = pd.DataFrame(
        [record for regression in regressions for record in compare_regression(regression)]
    )
    print(pd.Series([regression.family for regression in regressions]).value_counts().to_dict())
    print(
        table.groupby("check").agg(
            count=("ok", "size"), passed=("ok", "sum"), median=("value", "median")
        )
    )
    print(table[~table.ok].to_string())
    return table


@pytest.mark.slow
def test_significant_slopes_and_terms_match_maximum_likelihood():
    assert run_study(200, SEED).ok.all()


if __name__ == "__main__":
    run_study(*map(int, sys.argv[1:] or [200, SEED]))
