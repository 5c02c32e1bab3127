"""Stacks of fits, and the estimator that chooses and stacks models by itself."""
