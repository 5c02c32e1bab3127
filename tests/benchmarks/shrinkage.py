"""Compare the held-out log scores of hierarchical and separate slopes, with two components.

    python -m tests.benchmarks.shrinkage [--half test]

Each regression of `real_data.py` is fitted to three quarters of its rows, by four chains of 1,000
draws. The gain is the mean difference in the log score of a held-out row.
"""

import argparse

import numpy as np

import pymc_smoothmix as smx
from tests.benchmarks.real_data import HALVES, build_real_model, draw_cases
from tests.benchmarks.timing import configure_benchmark


def score_held_out_rows(case, sharing):
    """Return the log predictive densities (row,) of a fixed random quarter of the rows."""
    is_held_out = np.random.default_rng(0).random(len(case.data)) < 0.25
    model = build_real_model(case, 2, sharing=sharing)
    folds = [(np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out))]
    options = {"draws": 1000, "tune": 300, "cores": 1, "progressbar": False, "joint": "average"}
    return smx.cross_validate(model, folds, random_seed=1, **options).pointwise


@configure_benchmark()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--half", choices=HALVES, default=HALVES[0])
    half, gains = parser.parse_args().half, []
    for case in draw_cases():
        if case.half == half and case.kind != "series":
            gain = score_held_out_rows(case, "hierarchical") - score_held_out_rows(case, "separate")
            gains.append(gain.mean())
            print(f"{gain.mean():.4f} ± {gain.sem():.4f}", case.source[:60], sep="\t", flush=True)
    error = np.std(gains, ddof=1) / np.sqrt(len(gains))
    print(f"mean {np.mean(gains):.4f} ± {error:.4f}, median {np.median(gains):.4f}")


if __name__ == "__main__":
    main()
