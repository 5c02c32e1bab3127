"""Compilation and caching of the kernels."""
