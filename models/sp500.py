# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # How much can the S&P 500 lose tomorrow?
#
# Daily returns have long tails, and volatile days cluster. Geweke's mixtures,
#
# $$y_t \sim \sum_k \omega_{kt}\, N(\mu_k, \sigma_k^2),$$
#
# differ in the weights $\omega_{kt}$: constant; those of a Markov chain; those of a chain whose
# states are mixtures themselves; or a probit function of the recent returns. We fit 1995 to 1999,
# and predict each of the next 253 days from those before it.

# %%
import matplotlib.pyplot as plt
import pandas as pd

import pymc_smoothmix as smx

returns = smx.datasets.sp500().rename_axis("day")
train, test = returns.iloc[1264:2527], returns.iloc[2527:]
gate_formula = "~ lag(ret) + weighted_abs(ret, 0.9, 1)"
models = {
    "normal mixture": smx.normal_mixture("ret ~ 1", train, components=2, time="day"),
    "Markov": smx.markov_mixture("ret ~ 1", train, states=3),
    "compound": smx.compound_markov_mixture("ret ~ 1", train, states=2, components=2),
    "smoothly mixing": smx.smoothly_mixing_regression(
        "ret ~ 1", train, components=2, gate=gate_formula
    ),
}
print(models["Markov"])

# %% [markdown]
# ## What do the priors expect?
#
# The prior on the mean is ten times as wide as the returns, so few of its series centre on zero.

# %%
smx.plot_prior(models["Markov"], random_seed=1).figure.savefig("sp500_prior.png")

# %% [markdown]
# ## Fit, diagnosis and comparison
#
# LOO would let a chain see later days, so a forecast is judged on the held-out year.

# %%
options = {"cores": 1, "progressbar": False, "random_seed": 1}
fits = {name: smx.fit(model, **options) for name, model in models.items()}
for name, fit in fits.items():
    print(f"{name}\n{fit.diagnosis}\n")
print(smx.compare(fits, test)[["elpd", "elpd_diff", "dse", "crps"]].round(3))

# %% [markdown]
# ## Regimes and value at risk
#
# The chain spends 1995 in a calm state, and leaves it in the later years. The value at risk is the
# return that one day in a hundred should fall below. Constant weights give one line for the year.
# The models of two regimes spend nearly all of it in the volatile one, and only the chain of
# three states can raise its variance further after an extreme day.

# %%
figure, (top_ax, bottom_ax) = plt.subplots(2, figsize=(10, 7), layout="constrained")
fits["Markov"].plot.regimes(ax=top_ax)
bottom_ax.plot(test["ret"], ".", color="0.3", markersize=3)
for name, fit in fits.items():
    bottom_ax.plot(fit.predict(test).value_at_risk(0.99, tail="lower"), label=name)
bottom_ax.set(xlabel="Day", ylabel="Return and 99% value at risk (%)")
bottom_ax.legend(frameon=False, ncols=4)
figure.savefig("sp500.png")

# %% [markdown]
# A backtest counts the breaches. A small `p_rate` says that there were too many or too few, and a
# small `p_independence` that they came together. At 95% every model has too many: 2000 was more
# volatile than the training years.

# %%
coverage = {name: smx.backtest(fit, test).coverage for name, fit in fits.items()}
print(pd.concat(coverage).round(2).to_string())

ten_day_return = fits["Markov"].extend(test).forecast(10, random_seed=1).cumulative
print(ten_day_return.expected_shortfall(0.99, tail="lower", as_loss=True).round(1))

# %% [markdown]
# ## Exercises
#
# 1. Does the ten-day shortfall grow as the root of the horizon? Compare it with the first day's.
# 2. How long does the Markov model remember a volatile day, and how long do the data?
#
# ## Solutions
#
# **1.** Nearly: it grows slightly less here. The volatility reverts to its long-run level, and a
# sum of returns has lighter tails than one return.

# %%
shortfall = ten_day_return.expected_shortfall(0.99, tail="lower", as_loss=True)
print(f"Ratio {shortfall.iloc[-1] / shortfall.iloc[0]:.2f}, against √10 = {10**0.5:.2f}")

# %% [markdown]
# **2.** Compare the autocorrelations of the squared deviations. Under the model it has nearly
# vanished after 50 days, while the data's is still 0.06. A chain's memory decays geometrically.

# %%
squares = (train["ret"] - train["ret"].mean()) ** 2
autocorrelation = fits["Markov"].autocorrelation(50, squared=True).loc[[1, 5, 20, 50]]
print(autocorrelation.assign(data=autocorrelation.index.map(squares.autocorr)).round(2))
