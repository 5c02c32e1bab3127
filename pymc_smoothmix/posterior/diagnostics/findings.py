"""The record that every diagnostic check returns."""

from typing import NamedTuple


class Finding(NamedTuple):
    """One result of the convergence diagnostics.

    Attributes
    ----------
    kind : str
        The category, such as "too short" or "label switching".
    message : str
        The evidence, and the recommended action.
    is_harmless : bool
        Whether the draws can be trusted despite this finding.
    """

    kind: str
    message: str
    is_harmless: bool = False
