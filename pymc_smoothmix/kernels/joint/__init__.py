"""The posterior of all coefficients at once, and its known modes."""
