"""Moment matrices of a design, which give g-priors their precision."""

import numpy as np

from pymc_smoothmix.array_types import Floats


def compute_second_moments(x: Floats, is_adaptive: bool) -> Floats:
    """Return X′X/n, made positive definite by `regularize_moments`."""
    return regularize_moments(x.T @ x / len(x), is_adaptive)


def compute_correlation(x: Floats, weight: Floats) -> Floats:
    """Return the weighted correlation matrix of the standardised columns x (row, column)."""
    return (x.T * weight) @ x / weight.sum()


def regularize_moments(moments: Floats, is_adaptive: bool) -> Floats:
    """Add unit information in the null space, which collinear columns or too few rows create.

    If `is_adaptive`, only eigenvalues at the level of rounding errors count as zero.
    """
    tolerance = 1e-14 if is_adaptive else 1e-11
    eigenvalues, eigenvectors = np.linalg.eigh(moments)
    null_space = eigenvectors[:, eigenvalues < tolerance * eigenvalues.max(initial=1)]
    return moments + null_space @ null_space.T
