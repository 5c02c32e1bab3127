"""The public result of `Fit.forecast`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pymc_smoothmix.plotting.time_series import plot_forecast
from pymc_smoothmix.prediction.forecast import SimulatedForecast
from pymc_smoothmix.prediction.predictive import Predictive

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Forecast(Predictive):
    """The predictive distribution of y at the horizons 1, 2, …, as returned by `Fit.forecast`.

    It has the methods of `Predictive`, with one row for each horizon.

    Attributes
    ----------
    cumulative : Predictive
        The distribution of the sum of y up to each horizon.
    paths : pandas.DataFrame
        Joint draws of y, with one row for each horizon and one column for each path.
    """

    def __init__(self, simulation: SimulatedForecast) -> None:
        super().__init__(simulation.marginal, simulation.paths.index, None)
        self._simulation, self.paths = simulation, simulation.paths
        self.cumulative = Predictive(simulation.cumulative, self.index, None)

    def __repr__(self) -> str:
        return f"<Forecast of {len(self.index):,} steps, from {self.paths.shape[1]:,} paths>"

    def plot(self, probs: Sequence[float] = (0.5, 0.8, 0.95), ax: Axes | None = None) -> Axes:
        """Plot the median and quantile bands of y over the horizons.

        Parameters
        ----------
        probs : sequence of float
            The probabilities of the equal-tailed bands.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. The default is a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        return plot_forecast(self._simulation, probs, ax)
