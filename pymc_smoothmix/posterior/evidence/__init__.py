"""The marginal likelihood of a model, by bridge sampling."""
