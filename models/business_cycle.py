# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # Can growth alone date recessions?
#
# Hamilton (1989) modelled the quarterly growth of US real GNP by a *hidden Markov model*: an
# unobserved state $s_t$, recession or expansion, follows a Markov chain and sets the mean,
#
# $$y_t - \mu_{s_t} = \sum_{l=1}^{4} \phi_l\, (y_{t-l} - \mu_{s_{t-l}}) + \varepsilon_t, \qquad
# \varepsilon_t \sim N(0, \sigma^2).$$
#
# At the maximum-likelihood estimate, its states nearly match the recessions that the NBER dates.
# The posterior averages over all plausible parameters, and we will see that it is less certain.
#
# Data: Hamilton's series for 1951 to 1984 and the NBER's dates, as they ship with the tests of
# `statsmodels`, which this notebook needs.

# %%
import ast
from importlib.resources import files

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from statsmodels.tsa.regime_switching.markov_autoregression import MarkovAutoregression

import pymc_smoothmix as smx

# The module is parsed, since importing it would require pytest.
source = files("statsmodels.tsa.regime_switching") / "tests/test_markov_autoregression.py"
assignments = {
    ast.unparse(node.targets): node.value
    for node in ast.parse(source.read_text(encoding="utf-8")).body
    if isinstance(node, ast.Assign)
}
quarters = pd.date_range("1951-04-01", "1984-10-01", freq="QS", name="quarter")
gnp = pd.DataFrame({"growth": ast.literal_eval(assignments["rgnp"])}, index=quarters)
is_recession = pd.Series(ast.literal_eval(assignments["rec"]), index=quarters, dtype=bool)[4:]

# %% [markdown]
# ## The posterior beside maximum likelihood
#
# `autoregressive=4` gives the lags, and `switching` makes the variance common to both states.
# States are numbered by the mean growth of their quarters, so state 0 is the recession. Maximum
# likelihood in statsmodels gives Hamilton's estimates: growth of −0.36% in recessions and 1.16% in
# expansions. **The posterior means are not close to them.** The recession's mean has five times the
# standard error as its sd, and the diagnosis warns that this state is not identified. Its R-hat is
# above 1.01, so read that row as rough.

# %%
options = {"cores": 1, "progressbar": False, "random_seed": 1}
model = smx.markov_mixture("growth ~ 1", gnp, autoregressive=4, switching={"sigma": False})
fit = smx.fit(model, **options)
fit.diagnose()
print(fit.summary().round(2).to_string())
print(fit.transitions().round(2))

mle = MarkovAutoregression(gnp["growth"], k_regimes=2, order=4, switching_ar=False).fit()
print(pd.DataFrame({"estimate": mle.params, "se": mle.bse}).round(2))

# %% [markdown]
# ## Which quarters were recessions?
#
# The *smoothed probability* is that of a state given the whole series. The posterior's peaks
# coincide with the NBER's recessions, but they reach only about a half, where maximum likelihood is
# nearly certain. The right panel shows why. Hamilton's estimate, in orange, is one point in a wide
# posterior. In many draws the two means are nearly equal, or state 0 is so rare that its mean
# follows the prior.

# %%
probabilities = pd.DataFrame(
    {
        "posterior": fit.states("smoothed").to_numpy()[:, 0],
        "maximum likelihood": mle.smoothed_marginal_probabilities[0],
    }
)
print(probabilities.groupby(is_recession.rename("NBER recession")).mean().round(2))

state_means = fit.coefficients["mu_coefficients"].values.reshape(-1, 2)
figure, (left, right) = plt.subplots(
    1, 2, figsize=(11, 3.8), width_ratios=[2, 1], layout="constrained"
)
left.fill_between(is_recession.index, is_recession, step="mid", color="0.88", label="NBER")
left.plot(probabilities, label=probabilities.columns)
left.set(ylabel="Probability of recession", ylim=(0, 1.15))
left.legend(frameon=False, ncols=3, loc="upper center")
right.plot(*state_means[:: len(state_means) // 1000 + 1].T, ".", markersize=2)
right.plot(mle.params["const[0]"], mle.params["const[1]"], "o")
right.axline((0, 0), slope=1, color="0.5", linewidth=1)
right.set(xlabel="Mean in recession (%)", ylabel="Mean in expansion (%)", xlim=(-3, 2), ylim=(0, 3))
figure.savefig("business_cycle.png")

# %% [markdown]
# ## Do the data need two states?
#
# Hardly: Hamilton's maximum is only 2.4 log-likelihood units above a linear autoregression.
# Leave-future-out cross-validation, which predicts each later quarter from those before it, cannot
# tell the two apart. With so little evidence the priors matter, and the default prior of the
# transitions, which favours persistent states, was chosen with these data in view.

# %%
lags = " + ".join(f"lag(growth, {lag})" for lag in range(1, 5))
linear_fit = smx.fit(smx.smooth_mixture(f"growth ~ {lags}", gnp, select=False), **options)
comparison = smx.compare({"two states": fit, "linear": linear_fit}, initial_rows=90, **options)
print(comparison[["elpd", "elpd_diff", "dse", "rows"]].round(1))

# %% [markdown]
# ## Exercises
#
# 1. How many quarters does a recession last? Compare with 1 / (1 − p₀₀) at the maximum likelihood.
# 2. Drop the autoregression. How well do the states match the NBER's dates then, and why?
#
# ## Solutions
#
# **1.** Maximum likelihood gives about four quarters. The posterior median is nearer three, with an
# interval from one quarter to several years. Read the median, since a few draws with p₀₀ near 1
# dominate the mean.

# %%
print(fit.durations().round(1))
print("Maximum likelihood:", np.round(mle.expected_durations, 1))

# %% [markdown]
# **2.** Much better: the mean probability in the NBER's recessions rises from about 0.3 to 0.7. The
# lags and the chain both explain persistent growth, and without the lags only the chain can.

# %%
model = smx.markov_mixture(
    "growth ~ 1", gnp[4:], switching={"sigma": False}, priors="unit_information"
)
recession_probability = smx.fit(model, **options).states("smoothed")[0]
print(recession_probability.groupby(is_recession.rename("NBER recession")).mean().round(2))
