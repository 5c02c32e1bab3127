"""Random variates that NumPy does not provide."""
