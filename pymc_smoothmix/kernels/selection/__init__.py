"""Newton proposals for coefficients and their inclusion indicators."""
