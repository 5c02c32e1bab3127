"""Prior distributions, and their defaults given the data."""
