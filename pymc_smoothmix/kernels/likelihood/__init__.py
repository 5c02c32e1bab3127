"""The log-likelihood of a mixture of experts, with its derivatives."""
