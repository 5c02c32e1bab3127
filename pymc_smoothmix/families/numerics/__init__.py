"""Evaluation of a family on arrays."""
