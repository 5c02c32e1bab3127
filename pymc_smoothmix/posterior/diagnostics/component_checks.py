"""Checks of the mixture components: degeneracy, label switching and redundancy."""

from collections.abc import Iterator
from functools import singledispatch
from itertools import compress

import numpy as np

from pymc_smoothmix.messages import format_values
from pymc_smoothmix.model.config import MAX_COMPONENTS
from pymc_smoothmix.model.degeneracy import find_collapsed_value
from pymc_smoothmix.posterior.diagnostics.findings import Finding
from pymc_smoothmix.posterior.draw_types import AtomDraws
from pymc_smoothmix.posterior.draws import PosteriorDraws


@singledispatch
def find_failure_reason(draws: PosteriorDraws) -> str | None:
    """Return why the draws are unusable however well the chains mix, or None.

    The default check is for a component that has collapsed onto tied values of y. A chain never
    leaves such a mode, so it suffices to check the last draw of each chain.
    """
    last_draws = np.arange(draws.draw_count).reshape(draws.chain_count, -1)[:, -1]
    mixture = draws.training_mixture.select_draws(last_draws)
    for responsibility in mixture.compute_responsibilities(mixture.rows, draws.y).transpose(
        2, 0, 1
    ):
        value = find_collapsed_value(
            mixture.family, draws.y, mixture.observation_data, responsibility
        )
        if value is not None:
            return (
                f"a component has collapsed onto the tied value {value:g}. "
                "Model that value separately, or use fewer components or a count family."
            )
    return None


@find_failure_reason.register
def _find_truncation_failure(draws: AtomDraws) -> str | None:
    return draws.residuals.get_failure_reason()


@singledispatch
def report_component_findings(draws: PosteriorDraws) -> list[Finding]:
    """Return the harmless findings: label switching and redundant components."""
    return [*_report_label_switching(draws), *_report_redundant_components(draws)]


@report_component_findings.register
def _report_atom_findings(draws: AtomDraws) -> list[Finding]:
    """Return none: the atoms of a Dirichlet process switch labels and stay empty by design."""
    return []


def _report_label_switching(draws: PosteriorDraws) -> Iterator[Finding]:
    labels = draws.component_labels.reshape(draws.chain_count, -1, draws.spec.component_count)
    if (labels != labels[0, 0]).any():
        scope = "within" if (labels != labels[:, :1]).any() else "between"
        message = (
            f"components changed labels {scope} chains. The summaries and `to_arviz()` are "
            "relabelled, so no action is needed."
        )
        yield Finding("label switching", message, is_harmless=True)


def _report_redundant_components(draws: PosteriorDraws) -> Iterator[Finding]:
    redundancy, labels = draws.redundancy, draws.spec.mixing.component_labels
    for kind, is_of_kind, description in (
        ("empty components", redundancy.is_empty, "almost no rows"),
        ("duplicate components", ~redundancy.is_empty, "rows that other components fit as well"),
    ):
        if components := list(compress(labels, redundancy.is_redundant & is_of_kind)):
            message = (
                f"component {format_values(components, MAX_COMPONENTS)} of the summary holds "
                f"{description}. Predictions are valid, but those coefficients are not identified. "
                "Try fewer components."
            )
            yield Finding(kind, message, is_harmless=True)
