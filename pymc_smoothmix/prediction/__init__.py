"""The posterior predictive distribution."""
