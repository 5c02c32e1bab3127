"""Samplers of the Gaussian mixtures that have conjugate priors."""
