"""Families of component densities: their specifications, generated kernels and numerics."""
