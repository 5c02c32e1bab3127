"""The parts of samplers that belong to a hidden Markov chain."""
