"""For each kind of model, one chain's state and the moves that are bound to it."""
