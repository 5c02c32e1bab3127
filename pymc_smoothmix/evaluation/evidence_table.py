"""The ranking of fits by their marginal likelihood."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from pymc_smoothmix.api.fit import Fit
from pymc_smoothmix.posterior.diagnostics.convergence import ConvergenceWarning
from pymc_smoothmix.posterior.evidence.estimation import EvidenceError, estimate_log_evidence


def tabulate_evidence(fits: Mapping[str, Fit], random_seed: Any) -> pd.DataFrame:
    """Return the table of ``compare(fits, score="evidence")``, for comparable `fits`."""
    records, rngs = {}, np.random.default_rng(random_seed).spawn(len(fits))
    for (name, fit), rng in zip(fits.items(), rngs, strict=True):
        try:
            evidence = estimate_log_evidence(fit.draws, fit.diagnosis.ok, rng)
        except EvidenceError as error:
            raise EvidenceError(f"{name!r} cannot be ranked. {error}") from None
        if not evidence.ok:
            message = f"The evidence of {name!r} is not reliable: {evidence.failure_reason}"
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        records[name] = evidence.value, evidence.se, evidence.ok
    table = pd.DataFrame.from_dict(records, "index", columns=["log_evidence", "se", "ok"])
    table = table.sort_values("log_evidence", ascending=False)
    values, se, rank = table["log_evidence"], table["se"], np.arange(len(table))
    columns = {
        "rank": rank,
        "log_evidence": values,
        "se": se,
        "log_bayes_factor": values - values.iloc[0],
        "dse": np.hypot(se, se.iloc[0]) * (rank > 0),
        "probability": softmax(values),
        "ok": table["ok"],
    }
    return pd.DataFrame(columns, table.index)
