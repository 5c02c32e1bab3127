# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # Does sharing the cost make people spend less on health care?
#
# In the RAND experiment, 5,574 people had insurance plans with more or less coinsurance; `lc` is
# the log of one plus its rate in percent. Almost a quarter spent nothing, and a few a great deal.
# The two-part model asks first whether someone spends, and then how much:
#
# $$\text{logit}\, P(y > 0) = x'\beta, \qquad \log y \mid y > 0 = x'\psi + \varepsilon, \qquad
# \varepsilon \sim \sum_k \pi_k\, N(\gamma_k, \sigma_k^2).$$
#
# Under a Dirichlet process the data choose how many normals the errors need.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import pymc_smoothmix as smx

people = smx.datasets.medical_spending()
formula = "med ~ lc + physlim + ndisease + health + age + sex + child + black"
normal_model = smx.two_part(formula, people, errors="normal")
process_model = smx.two_part(formula, people)
print(process_model)

# %% [markdown]
# ## What do the priors expect?
#
# Any share of zeros, and amounts from cents to fortunes.

# %%
smx.plot_prior(process_model, random_seed=1).figure.savefig("medical_spending_prior.png")

# %% [markdown]
# ## Fit, diagnosis and comparison
#
# The variational fit optimises an approximation, and takes a fraction of the time of MCMC.

# %%
options = {"cores": 1, "progressbar": False, "random_seed": 1}
fits = {
    "one normal": smx.fit(normal_model, **options),
    "process": smx.fit(process_model, **options),
    "process, variational": smx.fit(process_model, method="variational", **options),
}
for name, fit in fits.items():
    print(f"{name}\n{fit.diagnosis}\n")
print(smx.compare(fits, refit=False)[["elpd", "elpd_diff", "dse", "p"]].round(1))

# %% [markdown]
# ## The errors, and the two methods side by side
#
# The errors have a second hump of large bills, which one normal misses. The variational slopes and
# their spreads are close to those of MCMC.

# %%
figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
fits["process"].plot.error_density(ax=left)
left.plot(fits["one normal"].error_density()["mean"], "k--", label="one normal")
left.legend(frameon=False)
for offset, name in ((-0.15, "process"), (0.15, "process, variational")):
    slopes = fits[name].summary().loc["amount", 0].drop("Intercept")
    positions = np.arange(len(slopes)) + offset
    right.errorbar(slopes["mean"], positions, xerr=2 * slopes["sd"], fmt="o", label=name)
right.set(
    yticks=range(len(slopes)), yticklabels=slopes.index, xlabel="Slope of log spending ± 2 sd"
)
right.legend(frameon=False, loc="lower right")
figure.savefig("medical_spending.png")

# %% [markdown]
# That hump holds much of the money, so one normal predicts too little spending on average.

# %%
averages = {name: fit.predict(people).average() for name, fit in fits.items()}
print(pd.DataFrame(averages).T.round(), f"\nThe sample's mean is {people['med'].mean():.0f}.")

# %% [markdown]
# ## The answer
#
# Going from free care to 25% coinsurance lowers spending in both ways: fewer people seek care, and
# those who do spend less. Rows cluster in families, so the intervals are somewhat too short.

# %%
effect = fits["process"].effects({"lc": (0, np.log(26))}, people.iloc[::5])
print(effect.round(1).to_string())

# %% [markdown]
# ## Exercises
#
# 1. Compare the predicted and the observed mean among children. What might the model miss?
# 2. An insurer pays at most 1,000 dollars a person. Price that with `limited_expected_value`.
#
# ## Solutions
#
# **1.** It predicts about 90 dollars against the observed 75. The errors have one distribution for
# everyone, although large bills may be rarer among children. With `errors="smooth_mixture"` their
# probability can depend on the covariates.

# %%
children = people.query("child == 'yes'")
print(fits["process"].predict(children).average().round())
print(f"Observed: {children['med'].mean():.0f}")

# %% [markdown]
# **2.** Both models give about 117 dollars, as observed. The limit removes the tail on which they
# disagree.

# %%
subsample = people.iloc[::10]
for name in ("one normal", "process"):
    print(f"{name}: {fits[name].predict(subsample).limited_expected_value(1000).mean():.0f}")
print(f"Observed in all rows: {people['med'].clip(upper=1000).mean():.0f}")
