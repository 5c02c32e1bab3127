"""The result of a cross-validation: pointwise and joint log predictive scores."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pymc_smoothmix.evaluation.scores import ScoredObservations, apply_weights

MIN_JOINT_ESS = 20


@dataclass(frozen=True)
class CrossValidation:
    """Scores of held-out rows under the posterior draws θ_s given the training rows.

    Attributes
    ----------
    pointwise : pandas.Series
        log mean_s p(y_i | θ_s) for each test row, or each group of a panel, in the data's order.
    weights : pandas.Series
        The number of observations that each entry of `pointwise` represents.
    folds : pandas.DataFrame
        For each fold: the number of test `rows` and `observations`, their `elpd` and `crps`, their
        `joint` score, and the fit's `draws` per chain, `ess`, `r_hat` and whether it `converged`.
        If `joint_method` is "average", the joint score is `joint_average` = log mean_s Π_i
        p(y_i | θ_s), whose effective sample size is `joint_ess`. If it is "evidence", the score is
        log Z(all rows) − log Z(training rows). `joint_se` is its Monte Carlo standard error.
    """

    pointwise: pd.Series
    weights: pd.Series
    folds: pd.DataFrame
    observations: ScoredObservations

    @property
    def elpd(self) -> float:
        """The weighted sum of `pointwise`, which is on the same scale as the LOO elpd."""
        return float(self.weights.to_numpy() @ self.pointwise.to_numpy())

    @property
    def se(self) -> float:
        """The standard error of `elpd` over rows."""
        deviations = self.pointwise.to_numpy() - self.elpd / self.weights.sum()
        return float(np.linalg.norm(apply_weights(pd.Series(deviations), self.weights.to_numpy())))

    @property
    def lps_joint(self) -> float:
        """The LPS of Villani, Kohn and Nott: the mean over folds of the joint score."""
        return float(self.folds["joint"].mean(skipna=False))

    @property
    def crps(self) -> float:
        """The mean continuous ranked probability score, in the units of y. Lower is better."""
        return float(np.average(self.folds["crps"], weights=self.folds["observations"]))

    @property
    def joint_ess(self) -> float:
        """The minimum over folds of (Σw)²/Σw², where w are the joint likelihoods of the draws."""
        return float(self.folds["joint_ess"].min(skipna=False))

    @property
    def joint_reliable(self) -> bool:
        """Whether each fold's joint score is a ratio of evidences, or has an ESS of at least 20.

        If not, `lps_joint` is likely biased low.
        """
        return bool((self._is_evidence_ratio | (self.folds["joint_ess"] >= MIN_JOINT_ESS)).all())

    @property
    def _is_evidence_ratio(self) -> pd.Series:
        return self.folds["joint_method"] == "evidence"

    def __repr__(self) -> str:
        method = f"ESS {self.joint_ess:.0f}"
        if ratio_count := self._is_evidence_ratio.sum():
            method = f"by evidence in {ratio_count} of {len(self.folds)} folds"
        hint = "" if self.joint_reliable else ": likely biased low; prefer elpd, or use more folds"
        return (
            f"Cross-validation of {self.weights.sum():,.0f} cases in {len(self.folds)} folds\n"
            f"elpd       {self.elpd:.2f} (se {self.se:.2f})\n"
            f"lps_joint  {self.lps_joint:.2f} ({method}{hint})"
        )
