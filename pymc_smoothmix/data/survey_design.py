"""The primary sampling units and strata of a survey."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from pymc_smoothmix.array_types import Ints
from pymc_smoothmix.data.observation_data import ObservationSpec, get_source_columns
from pymc_smoothmix.messages import format_rows


class SurveyDesign(NamedTuple):
    row_clusters: Ints  # (row,): the index of each row's primary sampling unit
    cluster_strata: Ints  # (cluster,)


def read_survey_design(observation_spec: ObservationSpec, frame: pd.DataFrame) -> SurveyDesign:
    """Return the design of the training rows. By default each is a cluster, all in one stratum.

    Clusters are nested in strata, so their labels may repeat between strata.
    """

    def read_codes(argument: str, default: Ints) -> Ints:
        names = get_source_columns(observation_spec.sources, [argument])
        return pd.factorize(frame[names[0]])[0] if names else default

    rows = np.arange(len(frame))
    pairs = [read_codes("survey_strata", 0 * rows), read_codes("survey_clusters", rows)]
    (strata, _), row_clusters = np.unique(pairs, axis=1, return_inverse=True)
    if (is_alone := np.bincount(strata)[pairs[0]] == 1).any():
        raise ValueError(
            f"A stratum has one cluster only, in {format_rows(frame.index, is_alone)}, so its "
            "sampling variance cannot be estimated. Merge it with a similar stratum."
        )
    return SurveyDesign(row_clusters, strata)
