"""The DataTree of `Fit.to_arviz`."""
