"""PyMC random variables and PyTensor Ops for the priors and the mixture likelihood."""
