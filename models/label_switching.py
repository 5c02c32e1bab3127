# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # Why do the chains of a mixture seem to disagree?
#
# Swap the names of two components, and nothing about the data changes:
#
# $$\omega\, N(y \mid \beta_0 x, \sigma_0^2) + (1 - \omega)\, N(y \mid \beta_1 x, \sigma_1^2)$$
#
# is the same density with $(\beta_0, \sigma_0, \omega)$ and $(\beta_1, \sigma_1, 1 - \omega)$
# exchanged. So the posterior has a copy of each mode, and chains land in any. That is harmless. But
# chains can also disagree for real. We simulate both cases, to learn to tell them apart.

# %%
import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pymc as pm

import pymc_smoothmix as smx

rng = np.random.default_rng(0)
x = rng.normal(size=300)
data = {"x": x, "y": rng.choice([-2, 2], 300, p=[0.35, 0.65]) * x + rng.normal(size=300)}
model = smx.smooth_mixture("y ~ x", data, components=2, gate="~ 1", select=False)

# %% [markdown]
# The priors treat the two components alike, which is what makes the copies exact.

# %%
smx.plot_prior(model, random_seed=1).figure.savefig("label_switching_prior.png")

# %% [markdown]
# ## Swapped labels
#
# The raw slopes have a high R-hat, and means that lie between the two true slopes, −2 and 2.

# %%
options = {"cores": 1, "progressbar": False, "random_seed": 1}
fit = smx.fit(model, chains=8, **options)
raw = fit.draws.raw_idata  # as the chains ran; `fit.idata` is relabelled
print(az.summary(raw, var_names="mu_slab")[["mean", "sd", "r_hat"]])

# %% [markdown]
# The usual cure, to order the intercepts, would fail here: both are 0. `Fit` instead identifies a
# component by the rows allocated to it, and judges convergence on what no label affects.

# %%
fit.diagnose()
print(fit.summary().round(2).to_string())

raw_draws, relabeled = raw.posterior["mu_slab"], fit.coefficients["mu_coefficients"]
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.5), sharey=True, layout="constrained")
left.plot(raw_draws.values.reshape(-1, 2) / x.std(), ".", markersize=1)
right.plot(relabeled.sel(mu_label="x").values.reshape(-1, 2), ".", markersize=1)
left.set(title="Raw", xlabel="Draw, chain after chain", ylabel="Slope")
right.set(title="Relabelled", xlabel="Draw, chain after chain")
figure.savefig("label_switching.png")

# %% [markdown]
# ## Different modes
#
# With three clusters and two components, one component must cover two clusters, and it can be
# either pair. No renaming turns one answer into the other. Chains that we place in the two show it.

# %%
half_sample = rng.normal(np.repeat([8, 0], [60, 30]))
clusters = {"y": np.append(half_sample, -half_sample)}
two_components = smx.smooth_mixture("y ~ 1", clusters, components=2)
initial_values = [
    {"mu_intercept": [8 * sign, -4 * sign], "sigma_intercept": [0, 1.4]} for sign in (1, -1)
]
idata = pm.sample(
    model=two_components,
    chains=2,
    initvals=initial_values,
    compute_convergence_checks=False,
    **options,
)
print(smx.Fit(two_components, idata).diagnosis)

# %% [markdown]
# Left to itself the sampler finds both modes and jumps between them, so each gets its weight.
# Two modes are still a hint that the model is too small, and the comparison agrees.

# %%
three_components = smx.smooth_mixture("y ~ 1", clusters, components=3)
fits = {"two": smx.fit(two_components, **options), "three": smx.fit(three_components, **options)}
fits["two"].diagnose()
print(smx.compare(fits, refit=False)[["elpd", "elpd_diff", "dse"]].round(1))

# %% [markdown]
# ## Exercises
#
# 1. Order each draw of the first fit by its intercepts. What are the mean slopes then?
# 2. Move the slopes to ±0.5. Is the second component still needed?
#
# ## Solutions
#
# **1.** They shrink to about ±1.5, because the draws in which the intercepts cross have their
# slopes exchanged. The closer the intercepts, the nearer to 0 both means fall.

# %%
draws = fit.coefficients["mu_coefficients"].values.reshape(-1, 2, 2)  # (draw, component, term)
order = draws[..., 0].argsort(axis=1)
print(np.take_along_axis(draws[..., 1], order, axis=1).mean(axis=0).round(2))

# %% [markdown]
# **2.** No: the two lines overlap so much that one predicts equally well.

# %%
data["y"] = rng.choice([-0.5, 0.5], 300, p=[0.35, 0.65]) * x + rng.normal(size=300)
fits = {
    f"K = {count}": smx.fit(
        smx.smooth_mixture("y ~ x", data, components=count, select=False), **options
    )
    for count in (1, 2)
}
print(smx.compare(fits, refit=False)[["elpd", "elpd_diff", "dse"]].round(1))
