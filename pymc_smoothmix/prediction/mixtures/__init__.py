"""Predictive mixtures over posterior draws and components, one for each dependence structure."""
