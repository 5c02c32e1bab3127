"""Model factories, with one module for each model."""
