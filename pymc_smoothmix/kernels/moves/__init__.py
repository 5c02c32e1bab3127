"""MCMC moves. Each is a `native` function `(context pointer, phase) -> acceptance probability`.

A move that has no acceptance probability returns NaN. `kernels/chain.py` runs them.
"""
