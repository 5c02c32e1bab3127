"""The additive terms of a predictor."""
