"""Reports on the latent classes of a panel model."""

from functools import singledispatch

import numpy as np
import pandas as pd

from pymc_smoothmix.posterior.draw_types import PanelDraws
from pymc_smoothmix.posterior.draws import PosteriorDraws


@singledispatch
def tabulate_classes(draws: PosteriorDraws) -> pd.DataFrame:
    """Return the table of `Fit.classes`: the posterior probabilities (group, component)."""
    raise ValueError(
        "Only a panel model has classes. Build one with `smx.smooth_mixture(..., groups=)`."
    )


@tabulate_classes.register
def _tabulate_panel_classes(draws: PanelDraws) -> pd.DataFrame:
    mixture, labels = draws.group_mixture, draws.component_labels.T[:, None]
    probabilities = np.empty((len(mixture.rows), draws.spec.component_count))
    for groups, _, responsibilities in mixture.iter_responsibilities(mixture.rows, draws.unit_y):
        probabilities[groups] = np.take_along_axis(responsibilities, labels, axis=0).mean(axis=2).T
    return pd.DataFrame(probabilities, draws.unit_index).rename_axis(columns="component")
