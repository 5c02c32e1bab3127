"""Filtering, smoothing and sampling for hidden Markov chains."""
