"""Densities and distribution functions for prediction."""
