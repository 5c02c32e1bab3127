"""Smooth mixtures for whole conditional distributions p(y | x), with compiled samplers for PyMC."""

from typing import Any as _Any

from pymc_smoothmix.garbage_collection import pause_garbage_collection as _pause_collection

with _pause_collection():
    from pymc_smoothmix import datasets
    from pymc_smoothmix.api.fit import Fit, load
    from pymc_smoothmix.api.forecast import Forecast
    from pymc_smoothmix.api.prior_check import plot_prior
    from pymc_smoothmix.api.sampling import fit
    from pymc_smoothmix.api.simulation import Simulation, simulate
    from pymc_smoothmix.distributions.spike_slab import SpikeSlab
    from pymc_smoothmix.distributions.user_inputs import get_coefficients
    from pymc_smoothmix.ensemble.stacking import Stack, stack
    from pymc_smoothmix.evaluation.backtest import Backtest, backtest
    from pymc_smoothmix.evaluation.comparison import compare
    from pymc_smoothmix.evaluation.cross_validation import cross_validate
    from pymc_smoothmix.evaluation.cross_validation_result import CrossValidation
    from pymc_smoothmix.evaluation.model_grid import sweep
    from pymc_smoothmix.evaluation.reloo import SamplingWrapper
    from pymc_smoothmix.evaluation.replication import replicate
    from pymc_smoothmix.families.custom import Family
    from pymc_smoothmix.inference.steps.conjugate_gibbs import ConjugateGibbs
    from pymc_smoothmix.inference.steps.newton_selection import NewtonSelection
    from pymc_smoothmix.inference.steps.two_part_gibbs import TwoPartGibbs
    from pymc_smoothmix.posterior.diagnostics.convergence import ConvergenceWarning
    from pymc_smoothmix.posterior.diagnostics.diagnosis import Diagnosis
    from pymc_smoothmix.posterior.evidence.estimation import LogEvidence
    from pymc_smoothmix.prediction.predictive import Predictive
    from pymc_smoothmix.zoo.assembly import set_data
    from pymc_smoothmix.zoo.compound_markov_mixture import compound_markov_mixture
    from pymc_smoothmix.zoo.dirichlet_process_mixture import dirichlet_process_mixture
    from pymc_smoothmix.zoo.markov_mixture import markov_mixture
    from pymc_smoothmix.zoo.normal_mixture import normal_mixture
    from pymc_smoothmix.zoo.sagm import sagm
    from pymc_smoothmix.zoo.smooth_mixture import smooth_mixture
    from pymc_smoothmix.zoo.smoothly_mixing_regression import smoothly_mixing_regression
    from pymc_smoothmix.zoo.two_part import two_part

__all__ = [
    "Backtest",
    "ConjugateGibbs",
    "ConvergenceWarning",
    "CrossValidation",
    "Diagnosis",
    "Family",
    "Fit",
    "Forecast",
    "LogEvidence",
    "NewtonSelection",
    "Predictive",
    "SamplingWrapper",
    "Simulation",
    "SpikeSlab",
    "Stack",
    "TwoPartGibbs",
    "backtest",
    "compare",
    "compound_markov_mixture",
    "cross_validate",
    "datasets",
    "dirichlet_process_mixture",
    "fit",
    "get_coefficients",
    "load",
    "markov_mixture",
    "normal_mixture",
    "plot_prior",
    "replicate",
    "sagm",
    "set_data",
    "simulate",
    "smooth_mixture",
    "smoothly_mixing_regression",
    "stack",
    "sweep",
    "two_part",
]


def __getattr__(name: str) -> _Any:
    """Import the estimator on first use, since scikit-learn is optional."""
    if name != "SmoothMixtureRegressor":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from pymc_smoothmix.ensemble.regressor import SmoothMixtureRegressor

    return SmoothMixtureRegressor
