"""Validation and preparation of data frames, formulas, time series and observation-level data.

This is the only package that imports formulaic.
"""
