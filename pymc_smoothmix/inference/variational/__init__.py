"""Mean-field variational Bayes for the two-part model.

Each part packs its variational parameters into one unconstrained vector, its `state`, so that the
optimiser can extrapolate and differentiate its update. The state omits the factors of the rows, of
the lasso penalties and of the concentration: those are always at their optimum given the rest.
"""
