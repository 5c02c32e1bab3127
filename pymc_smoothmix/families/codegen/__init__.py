"""Generation of Numba source code from a family's PyTensor graph."""
