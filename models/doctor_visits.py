# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # Did the 1997 German health reform reduce visits to the doctor?
#
# In 2,227 interviews, before or after the reform, women reported their visits over three months.
# Most went once or not at all and a few went dozens of times, so the answer depends on how the
# model treats that spread. We compare three models of the form
#
# $$p(y \mid x) = \sum_k \omega_k(x)\, f(y \mid \mu_k(x), \alpha_k(x)),$$
#
# in which every term may leave the mean $\mu$, the dispersion $\alpha$ or the gate $\omega$.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import pymc_smoothmix as smx

visits = smx.datasets.doctor_visits()
terms = "reform + badh + loginc + educ2 + educ3 + age2 + age3"
formula = f"numvisit ~ {terms}"
negative_binomial_options = {"family": "negative_binomial", "formulas": {"alpha": terms}}
models = {
    "Poisson": smx.smooth_mixture(formula, visits, family="poisson"),
    "negative binomial": smx.smooth_mixture(formula, visits, **negative_binomial_options),
    "two negative binomials": smx.smooth_mixture(
        formula, visits, components=2, **negative_binomial_options
    ),
}
print(models["two negative binomials"])

# %% [markdown]
# ## What do the priors expect?
#
# Each blue line is a data set from the prior. They range from hardly any visits to far too many, so
# the priors leave the level and the spread to the data.

# %%
ax = smx.plot_prior(models["two negative binomials"], random_seed=1)
ax.figure.savefig("doctor_visits_prior.png")

# %% [markdown]
# ## Fit and diagnosis
#
# The first run on a machine compiles the sampler, which takes a minute or two. One process is
# enough here, and lets this file run as a script on every system.

# %%
options = {"cores": 1, "progressbar": False, "random_seed": 1}
fits = {name: smx.fit(model, **options) for name, model in models.items()}
for name, fit in fits.items():
    print(f"{name}\n{fit.diagnosis}\n")

# %% [markdown]
# ## Which model predicts best?
#
# The Poisson is far behind, and a second negative binomial gains some more. The picture shows why:
# the Poisson has too few zeros and too short a tail.

# %%
print(smx.compare(fits, refit=False)[["elpd", "elpd_diff", "dse", "p"]].round(1))

# %%
counts = np.arange(16)
figure, axes = plt.subplots(1, 2, figsize=(10, 4), sharey=True, layout="constrained")
for ax, (badh, women) in zip(axes, visits.groupby("badh"), strict=True):
    proportions = women["numvisit"].value_counts(normalize=True).reindex(counts, fill_value=0)
    ax.bar(counts, proportions, color="0.85", label="observed")
    for name, fit in fits.items():
        predicted = fit.predict(women.sample(200, random_state=1)).pdf([counts]).mean()
        ax.plot(counts, predicted, marker="o", markersize=3, label=name)
    ax.set(title="In bad health" if badh else "In good health", xlabel="Visits in three months")
    ax.set_xticks(counts[::3])
axes[0].set_ylabel("Share of women")
axes[1].legend(frameon=False)
figure.savefig("doctor_visits.png")

# %% [markdown]
# ## Did the reform matter?
#
# The Poisson model is sure that it did, because it mistakes the spread for information. The models
# that allow for the spread are not, and their intervals for the change in visits reach zero.

# %%
probabilities = {name: fit.inclusion()["probability"] for name, fit in fits.items()}
print(pd.concat(probabilities, axis="columns", sort=False).round(2).to_string(na_rep=""))
print(pd.concat({name: fit.effects("reform") for name, fit in fits.items()}).round(2).to_string())

# %% [markdown]
# ## Exercises
#
# 1. Keep the reform in the negative binomial with `keep=["reform"]`. How large is its effect then,
#    and why does the interval no longer reach zero?
# 2. Do two Poisson components predict as well as one negative binomial?
#
# ## Solutions
#
# **1.** About 0.35 fewer visits in three months. With selection the reform is excluded in over half
# of the draws, where its effect is exactly zero. `keep` removes those draws, so the interval is
# conditional on there being an effect.

# %%
model = smx.smooth_mixture(formula, visits, keep=["reform"], **negative_binomial_options)
print(smx.fit(model, **options).effects("reform").round(2).to_string())

# %% [markdown]
# **2.** No. They gain over 1,000 on one Poisson, and remain nearly 300 behind one negative
# binomial.

# %%
model = smx.smooth_mixture(formula, visits, family="poisson", components=2)
fits["two Poissons"] = smx.fit(model, **options)
print(smx.compare(fits, refit=False)[["elpd", "elpd_diff", "dse"]].round(1))
