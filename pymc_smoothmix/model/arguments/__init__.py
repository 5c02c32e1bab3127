"""Validation of the factories' arguments, which yields a `ModelConfig`."""
