"""Text and HTML representations of a fit."""

from html import escape

import pandas as pd

from pymc_smoothmix.model.description import format_headline
from pymc_smoothmix.posterior.draws import PosteriorDraws


def format_fit_text(draws: PosteriorDraws, convergence_message: str) -> str:
    """Return a line that names the model, and a line on the draws and their convergence."""
    if draws.is_variational:
        size = f"{draws.draw_count:,} independent draws from a variational approximation"
    else:
        size = f"{draws.chain_count} chains of {draws.draw_count // draws.chain_count:,} draws"
    return f"{format_headline(draws.spec)}\n{size}, {convergence_message}"


def format_fit_html(text: str, summary: pd.DataFrame, is_converged: bool) -> str:
    """Return `text` from `format_fit_text` and the summary table as HTML for a notebook."""
    title, _, status = escape(text).partition("\n")
    if not is_converged:
        status = f"<mark>{status}</mark>"
    table = summary.to_html(float_format="{:.3g}".format, max_rows=60, border=0)
    # The CSS classes stop MathJax from typesetting a column name that contains dollar signs.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{title}</b><br>{status}</p>{table}</div>'
    )
