"""Posterior draws, and the summaries, diagnostics and effects computed from them."""
