"""Draws from conditionally conjugate posteriors."""
