"""A prior predictive check: the distribution of y under the prior and in the observed data."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pymc as pm

from pymc_smoothmix.api.simulation import simulate
from pymc_smoothmix.distributions.inspection import view_mixture
from pymc_smoothmix.plotting.axes import prepare_axes
from pymc_smoothmix.validation import validate_positive_integer

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_prior(
    model: pm.Model, draws: int = 20, *, ax: Axes | None = None, random_seed: Any = None
) -> Axes:
    """Plot the empirical CDF of y in data sets from the prior, and in the observed data.

    A vague prior generates values of any size, so the horizontal axis is limited to three times the
    range of the central 98% of the observed y.

    Parameters
    ----------
    model : pymc.Model
        A model from one of the factories.
    draws : int
        The number of data sets to simulate.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is created.
    random_seed : int or numpy.random.Generator, optional
        The seed of the simulations.

    Returns
    -------
    matplotlib.axes.Axes
    """
    draws = validate_positive_integer("draws", draws)
    spec, rng = view_mixture(model).spec, np.random.default_rng(random_seed)
    data, support = spec.data, spec.family.support
    lower, upper = np.quantile(data.y, [0.01, 0.99])
    lower, upper = (lower, upper) if lower < upper else (data.y.min(), data.y.max())
    lower, upper = np.clip([2 * lower - upper, 2 * upper - lower], support.lower, support.upper)
    grid = np.linspace(lower, upper, 400)
    ax = prepare_axes(ax, data.response, "cumulative proportion")
    for draw in range(draws):
        y = np.sort(simulate(model, random_seed=rng).data[data.response].dropna())
        cdf = y.searchsorted(grid, "right") / len(y)
        label = None if draw else "from the prior"
        ax.plot(grid, cdf, color="C0", alpha=0.4, linewidth=1, label=label)
    order = np.argsort(data.y)
    observed_cdf = np.append(0, data.weight[order].cumsum()) / data.observation_count
    ax.plot(
        grid, observed_cdf[data.y[order].searchsorted(grid, "right")], color="k", label="observed"
    )
    ax.legend(frameon=False)
    return ax
