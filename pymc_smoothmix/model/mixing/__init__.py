"""Mixing distributions: how rows are allocated to components."""
