"""`fit`, `simulate` and the `Fit` facade."""
