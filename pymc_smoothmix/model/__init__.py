"""The specification of a model: components, a mixing distribution, terms and priors."""
