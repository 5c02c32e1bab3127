"""Validate the gate arguments of a one-component model, which has no gate to do so."""

from typing import Any

from pymc_smoothmix.data.formulas.parsing import parse_response, parse_rhs, split_formula
from pymc_smoothmix.data.frames import to_frame
from pymc_smoothmix.model.config import GATE, ModelConfig


def validate_unused_gate(config: ModelConfig, gate: str | None, data: Any) -> None:
    """Raise if `gate` or its prior names an unknown column, function or term.

    Valid arguments are accepted, so that one call serves a loop over `components`. The gate's
    columns are not read: their missing values must not remove rows.
    """
    prior_terms = config.prior_settings.get(GATE, {}).get("slab_variance", {})
    if GATE in config.right_hand_sides or (gate is None and not prior_terms):
        return
    columns = dict.fromkeys(to_frame(data).columns)
    lhs, rhs = split_formula(config.formula)
    response = parse_response(lhs, columns)

    def parse_terms(text: str) -> set[frozenset[Any]]:
        return set(map(frozenset, parse_rhs(text, columns, response).terms))

    gate_terms = parse_terms(rhs if gate is None else gate)
    for term in prior_terms:
        if not parse_terms(f"`{term}`" if term in columns else term) <= gate_terms:
            raise ValueError(f"Unknown term in priors['gate']['slab_variance']: {term!r}.")
