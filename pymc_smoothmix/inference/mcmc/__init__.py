"""Chains: their state, their moves and their warm-up."""
