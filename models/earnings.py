# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # Does schooling lift low wages as much as high ones?
#
# A regression answers for the mean alone. Geweke and Keane's smoothly mixing regression gives the
# whole distribution of log wages at each level of education and experience:
#
# $$\log y \sim \sum_k \omega_k(z)\, N(x'\beta + \alpha_k, \sigma_k^2), \qquad
# \omega_k(z) = P(\text{utility } k \text{ is the largest of } N(\Gamma z, I)).$$
#
# We fit every fourth of 28,155 men in the United States in 1988, and score another fourth.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import pymc_smoothmix as smx

men = smx.datasets.earnings()
train, test = men.iloc[::4], men.iloc[1::4]
formula = "log(wage) ~ poly(education, 2) + poly(experience, 3)"
models = {
    "one normal": smx.normal_mixture(formula, train, components=1),
    "constant weights": smx.normal_mixture(formula, train, components=2),
    "smoothly mixing": smx.smoothly_mixing_regression(
        formula, train, components=3, gate="~ education + experience"
    ),
}
print(models["smoothly mixing"])

# %% [markdown]
# ## What do the priors expect?
#
# The prior on the regression function is vague on purpose: its data sets reach far off the axis.

# %%
smx.plot_prior(models["smoothly mixing"], random_seed=1).figure.savefig("earnings_prior.png")

# %% [markdown]
# ## Fit, diagnosis and comparison
#
# Errors that are not normal predict far better, and weights that depend on the man better again.
#
# The posterior of the gated model has several modes, and the diagnosis may report that one chain
# stayed in a lower one. Predictions then weight the chains by stacking and remain usable, while the
# coefficients do not. So this notebook reads only predictions.

# %%
options = {"cores": 1, "progressbar": False, "random_seed": 1}
fits = {name: smx.fit(model, **options) for name, model in models.items()}
for name, fit in fits.items():
    print(f"{name}\n{fit.diagnosis}\n")
print(smx.compare(fits, test)[["elpd", "elpd_diff", "dse", "crps"]].round(3))

# %% [markdown]
# ## Quantile surfaces
#
# Quantiles carry over from log wages to wages. Under one normal the three surfaces would be the
# same but for a factor. Here the lowest peaks some ten years earlier than the highest.

# %%
fit, education, experience = fits["smoothly mixing"], np.arange(8, 19), np.arange(0, 46, 3)
grid = pd.MultiIndex.from_product([education, experience], names=["education", "experience"])
wages = np.exp(fit.predict(grid.to_frame()).quantile([0.1, 0.5, 0.9]))

figure, axes = plt.subplots(1, 3, figsize=(12, 4), sharey=True, layout="constrained")
for ax, level in zip(axes, wages, strict=True):
    ax.clabel(ax.contour(experience, education, wages[level].unstack(), cmap="viridis"))
    ax.set(title=f"{level:.0%} quantile, dollars a week", xlabel="Years of experience")
axes[0].set_ylabel("Years of education")
figure.savefig("earnings.png")

# %% [markdown]
# Four years of college raise all three quantiles by about as much. These are differences between
# men, in logs, and not the effects of sending one to college.

# %%
contrast, subsample = {"education": (12, 16)}, train.iloc[::70]
effects = {q: fit.effects(contrast, subsample, quantile=q) for q in (0.1, 0.5, 0.9)}
print(pd.concat(effects, names=["quantile"]).xs("total", level="part").round(3).to_string())

# %% [markdown]
# ## Exercises
#
# 1. After how many years of experience does each quantile peak, with 12 years of education?
# 2. How many of the held-out wages fall below each model's 1% and 25% quantiles?
#
# ## Solutions
#
# **1.** Take the maximum of each quantile over the grid. The lowest quantile peaks first.

# %%
print(wages.loc[12].idxmax())

# %% [markdown]
# **2.** The predictive CDF at a wage is below q exactly when the wage is below the q quantile. One
# normal puts nearly three times too many wages below its 1% quantile. Both mixtures are within half
# a point of each level.

# %%
for name, fit in fits.items():
    levels = fit.predict(test.iloc[::4]).cdf()
    print(f"{name}: {(levels < 0.01).mean():.1%} and {(levels < 0.25).mean():.1%}")
