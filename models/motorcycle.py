# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # How does a rider's head move in a crash?
#
# In 133 readings from simulated impacts, the acceleration is almost nil, then dives, rebounds and
# dies away, and its spread changes as much as its mean. The smooth adaptive Gaussian mixture,
#
# $$p(y \mid t) = \sum_k \omega_k(t)\, N\big(y \mid \mu_k(t), \sigma_k(t)^2\big),$$
#
# can follow that in two ways: by one component whose mean and log sd are splines, or by several
# straight lines that take turns.

# %%
import matplotlib.pyplot as plt

import pymc_smoothmix as smx

crash = smx.datasets.motorcycle()
models = {
    "spline, constant spread": smx.smooth_mixture("accel ~ tps(times)", crash),
    "spline": smx.sagm("accel ~ tps(times)", crash, components=1),
    "three lines": smx.sagm("accel ~ times", crash, components=3),
}
print(models["spline"])

# %% [markdown]
# ## What do the priors expect?
#
# They follow the units of y, and allow accelerations several times as large as those seen.

# %%
smx.plot_prior(models["spline"], random_seed=1).figure.savefig("motorcycle_prior.png")

# %% [markdown]
# ## Fit, diagnosis and comparison
#
# `compare` uses LOO, and would fit the model again without any row whose Pareto k is too high.

# %%
options = {"cores": 1, "progressbar": False, "random_seed": 1}
fits = {name: smx.fit(model, **options) for name, model in models.items()}
for name, fit in fits.items():
    print(f"{name}\n{fit.diagnosis}\n")
print(smx.compare(fits, **options)[["elpd", "elpd_diff", "dse", "refits"]].round(1))

# %% [markdown]
# ## What each model sees
#
# A constant spread is far too wide before the impact, which costs it dearly in the comparison.
# The three lines follow the spread as they hand over from one to the next, but miss the rebound.

# %%
figure, axes = plt.subplots(2, 2, figsize=(10, 7), layout="constrained")
for ax, (name, fit) in zip(axes.flat, fits.items(), strict=False):
    fit.plot.fan("times", probs=[0.5, 0.9], ax=ax)
    ax.set(title=name, xlabel="Milliseconds after impact", ylabel="Acceleration (g)")
fits["three lines"].plot.components("times", ax=axes[1, 1]).set_title("the three lines' means")
figure.savefig("motorcycle.png")

# %% [markdown]
# Each knot of the spline is a term that may leave, in the mean and in the spread. Neighbouring
# knots can stand in for each other, so no one set of them is probable.

# %%
print(fits["spline"].inclusion()["probability"].unstack("parameter", sort=False).round(2))
print(fits["spline"].models(3)["probability"])

# %% [markdown]
# ## Exercises
#
# 1. Replace the selected knots by a penalised smooth, `s(times)`. Does it predict as well?
# 2. Give the spline 20 knots, with `tps(times, knots=20)`. How many does it use?
#
# ## Solutions
#
# **1.** It predicts somewhat better here, by about two standard errors. The smooth shrinks all its
# coefficients, where the knots are either included or excluded.

# %%
smooth_fit = smx.fit(smx.sagm("accel ~ s(times)", crash, components=1), **options)
comparison = smx.compare({"knots": fits["spline"], "smooth": smooth_fit}, refit=False)
print(comparison[["elpd", "elpd_diff", "dse", "high_k"]].round(1))

# %% [markdown]
# **2.** The expected number is the sum of the inclusion probabilities. It is about six in the mean
# and five in the spread, whether 10 knots are offered or 20.

# %%
knots_fit = smx.fit(smx.sagm("accel ~ tps(times, knots=20)", crash, components=1), **options)
for fit in (fits["spline"], knots_fit):
    knots = fit.inclusion()["probability"].drop("times", level="term", errors="ignore")
    print(knots.groupby("parameter").agg(["size", "sum"]).round(1))
