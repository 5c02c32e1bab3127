"""Branch-free special functions."""
