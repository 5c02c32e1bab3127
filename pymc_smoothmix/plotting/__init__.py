"""Matplotlib and ArviZ plots of fits and forecasts. Matplotlib is imported on first use."""
