"""Posterior inference: MCMC, mode search, PyMC step methods and variational Bayes."""
