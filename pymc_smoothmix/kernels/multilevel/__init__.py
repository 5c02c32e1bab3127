"""Moves for terms with a learnt variance: group-level terms and smooths."""
