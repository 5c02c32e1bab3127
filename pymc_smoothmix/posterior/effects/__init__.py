"""Effects of covariates on the predictive distribution."""
