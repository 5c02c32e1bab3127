"""Posterior reports for Markov mixtures: states and the stationary distribution of y."""
