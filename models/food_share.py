# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # An ArviZ report: how does the share spent on food fall?
#
# Engel's law says that it falls as households spend more. In 1,519 British households we ask by how
# much, and check the answer with ArviZ. A share lies between 0 and 1, so we use
#
# $$y \sim \sum_k \omega_k(x)\, \text{Beta}\big(\mu_k \kappa_k, (1 - \mu_k) \kappa_k\big), \qquad
# \text{logit}\, \mu_k = x'\beta_k,$$
#
# with mean $\mu$ and precision $\kappa$. `priors="fixed"` gives the slopes normal priors in place
# of the default Cauchy tails. Data: Blundell, Duncan and Pendakur (1998).

# %%
import arviz as az
import matplotlib.pyplot as plt
import pandas as pd

import pymc_smoothmix as smx

households = smx.datasets.food_share()
formula = "wfood ~ log(totexp) + log(income) + children"
options = {"cores": 1, "progressbar": False, "random_seed": 1}
model = smx.smooth_mixture(
    formula, households, family="beta", components=2, gate="~ 1", priors="fixed"
)
fit = smx.fit(model, **options)
fit.diagnose()

# %% [markdown]
# ## Convergence
#
# `to_arviz` returns the draws with matched labels and in the data's units, one variable for each
# coefficient: `mu[0, children]` is a slope in component 0. R-hat should be at most 1.01, and the
# effective sample size (ESS) at least 400.

# %%
report = fit.to_arviz(random_seed=1)
print(az.summary(report).to_string())

# %% [markdown]
# The mean of an indicator is the probability that its term is in the model. The sampler's report
# gives each block's acceptance rate and its *inefficiency factor*, the draws per effective draw.

# %%
print(az.summary(report, group="indicators", kind="stats"))
print(fit.sampler_report().round(2).to_string())

# %% [markdown]
# A rank plot compares the chains. If they sample the same distribution, each line stays near zero.

# %%
slopes = ["mu[0, log(totexp)]", "mu[1, log(totexp)]"]
with plt.style.context("arviz-variat"):
    az.plot_rank(report, var_names=slopes).savefig("food_share_ranks.png")

# %% [markdown]
# ## Predictive checks
#
# Data sets replicated from the posterior should resemble the real one. LOO-PIT is the predictive
# CDF at each observation when that is left out, and is uniform if the model is calibrated. Its plot
# shows the deviation from uniformity, and highlights any part that is too large to be chance.

# %%
with plt.style.context("arviz-variat"):
    az.plot_ppc_dist(report).savefig("food_share_replicates.png")
    az.plot_loo_pit(report).savefig("food_share_pit.png")

# %% [markdown]
# ## Prior sensitivity
#
# Power-scaling raises the prior, and then the likelihood, to a power near 1, and measures how far
# the posterior moves. ArviZ flags values above 0.05. Here three coefficients just exceed that, and
# the slope of spending in component 0 is at the threshold. All respond about ten times as much to
# the likelihood, so the prior's influence is mild.

# %%
print(az.psense_summary(report).to_string())

# %% [markdown]
# ## Model comparison
#
# Two components predict better than one, by about two standard errors.

# %%
single_fit = smx.fit(
    smx.smooth_mixture(formula, households, family="beta", priors="fixed"), **options
)
reports = {"two Betas": fit.idata, "one Beta": single_fit.idata}
print(az.compare(reports, round_to=1)[["elpd", "elpd_diff", "dse", "p"]])

# %% [markdown]
# ## The Engel curve
#
# The bands hold 50%, 80% and 95% of households that are typical in all but their spending. The
# share falls steeply at first. It follows spending in component 0, which has about 70% of the
# weight, and income in component 1.

# %%
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
fit.plot.fan("totexp", ax=left)
fit.plot.coefficients("mu", standardize=True, ax=right)
figure.savefig("food_share.png")

# %% [markdown]
# ## Exercises
#
# 1. How much does doubling a household's spending from 70 to 140 pounds lower the median share? Is
#    it the same for those who spend most on food?
# 2. Fit `family="gaussian"`. How does it score, and what probability does it give to a negative
#    share at 390 pounds, the largest spending in the data?
#
# ## Solutions
#
# **1.** The median falls by 11 points, and both ends of the distribution by 8 or 9.

# %%
contrast, subsample = {"totexp": (70, 140)}, households.iloc[::30]
effects = {q: fit.effects(contrast, subsample, quantile=q) for q in (0.1, 0.5, 0.9)}
print(pd.concat(effects, names=["quantile"]).xs("total", level="part").round(3).to_string())

# %% [markdown]
# **2.** It scores slightly below one Beta, and gives the impossible negative share a probability of
# about 7%.

# %%
gaussian_fit = smx.fit(smx.smooth_mixture(formula, households), **options)
reports["Gaussian"] = gaussian_fit.idata
print(az.compare(reports, round_to=1)[["elpd", "elpd_diff", "dse"]])
print(gaussian_fit.predict(households.nlargest(1, "totexp")).cdf(0).round(2))
