"""Run all diagnostic checks on posterior draws, and combine their findings."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from pymc_smoothmix.posterior.diagnostics.component_checks import (
    find_failure_reason,
    report_component_findings,
)
from pymc_smoothmix.posterior.diagnostics.convergence import (
    Convergence,
    VariationalConvergence,
    assess_convergence,
)
from pymc_smoothmix.posterior.diagnostics.findings import Finding
from pymc_smoothmix.posterior.diagnostics.monitoring import (
    list_unmonitored_components,
    monitor_draws,
)
from pymc_smoothmix.posterior.diagnostics.sampling_checks import (
    count_divergences,
    report_sampling_failures,
)
from pymc_smoothmix.posterior.draws import PosteriorDraws


@dataclass(frozen=True)
class Diagnosis:
    """The findings of the convergence diagnostics. Printing it lists them with their remedies.

    Attributes
    ----------
    findings : tuple of Finding
        Each has a `kind` and a `message`. Failures come first.
    """

    findings: tuple[Finding, ...]

    @property
    def ok(self) -> bool:
        """Whether the draws can be trusted. Label switching and redundant components are ok."""
        return all(finding.is_harmless for finding in self.findings)

    @property
    def kinds(self) -> list[str]:
        """The kind of each finding, such as "converged" or "too short"."""
        return [finding.kind for finding in self.findings]

    def __str__(self) -> str:
        return "\n".join(
            f"{finding.kind.capitalize()}: {finding.message}" for finding in self.findings
        )

    def __repr__(self) -> str:
        return f"<Diagnosis, {'ok' if self.ok else 'NOT ok'}: {', '.join(self.kinds)}>"


class DiagnosticReport(NamedTuple):
    """The convergence statistics and the findings of one fit. Their `ok` attributes agree."""

    convergence: Convergence | VariationalConvergence
    diagnosis: Diagnosis

    @property
    def message(self) -> str:
        """The convergence status, with the first failure if there is one."""
        failures = [finding for finding in self.diagnosis.findings if not finding.is_harmless]
        if not failures or failures[0].kind == "unusable":
            return str(self.convergence)
        notes = (f" Stacked: {f.message}" for f in self.diagnosis.findings if f.kind == "stacked")
        return f"NOT converged ({failures[0].kind}): {failures[0].message}{''.join(notes)}"


def diagnose_draws(draws: PosteriorDraws) -> DiagnosticReport:
    """Run the checks that apply to the inference method of `draws`."""
    if (elbo := draws.get_variational_result("elbo")) is None:
        return _diagnose_chains(draws)
    convergence = VariationalConvergence(
        float(elbo[-1]), bool(draws.get_variational_result("converged")), find_failure_reason(draws)
    )
    kind = "converged" if convergence.ok else "unusable"
    finding = Finding(kind, f"the variational fit is {convergence}", is_harmless=convergence.ok)
    return DiagnosticReport(convergence, Diagnosis((finding,)))


def _diagnose_chains(draws: PosteriorDraws) -> DiagnosticReport:
    statistics = assess_convergence(monitor_draws(draws))
    findings = report_sampling_failures(draws, statistics)
    # `ess` and `r_hat` already show a missed threshold, so that is not a separate failure.
    messages = [f.message for f in findings if f.message != statistics.threshold_message]
    convergence = replace(
        statistics,
        failure_reason=find_failure_reason(draws),
        sampling_failure=messages[0] if messages else None,
        divergence_count=count_divergences(draws),
        unmonitored_components=list_unmonitored_components(draws),
    )
    if convergence.failure_reason:
        findings.insert(0, Finding("unusable", convergence.failure_reason))
    if convergence.divergence_count:  # It comes last, since `smx.fit` acts on the first finding.
        findings.append(Finding("divergences", convergence.divergence_message))
    if not findings:
        message = (
            f"the worst ESS is {convergence.ess:.0f}, for {convergence.ess_quantity}, and the "
            f"worst R-hat is {convergence.r_hat:.2f}{convergence.exclusion_clause}."
        )
        findings.append(Finding("converged", message, is_harmless=True))
    findings += _report_stacking(draws, findings)
    return DiagnosticReport(convergence, Diagnosis((*findings, *report_component_findings(draws))))


def _report_stacking(draws: PosteriorDraws, failures: list[Finding]) -> list[Finding]:
    if draws.stacking_weights is None:
        return []
    weights = ", ".join(f"{weight:.2f}" for weight in draws.stacking_weights)
    # Weights cannot correct a chain that is not stationary within its own mode.
    is_stationary = not any(f.kind in ("transient", "stuck block") for f in failures)
    advice = "and can be used" if is_stationary else "but may still be biased"
    message = (
        f"predictions weight the chains by their leave-one-out scores ({weights}), {advice}. "
        "Coefficients, inclusion probabilities and their intervals are not reliable."
    )
    return [Finding("stacked", message, is_harmless=True)]
