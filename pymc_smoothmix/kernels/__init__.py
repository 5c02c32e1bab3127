"""Numba kernels, which operate only on arrays and random number generators."""
