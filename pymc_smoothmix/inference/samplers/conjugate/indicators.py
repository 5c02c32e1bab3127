"""The inclusion indicators of one chain of a conjugate model."""

from functools import partial

import numpy as np

from pymc_smoothmix.inference.samplers.state import ChainState
from pymc_smoothmix.kernels.chain import compose_moves
from pymc_smoothmix.kernels.conjugate.selection import Selection, store_indicators
from pymc_smoothmix.kernels.jit.native import BoundFunction
from pymc_smoothmix.kernels.selection.heredity import HeredityPrior, apply_heredity
from pymc_smoothmix.model.spec import ModelSpec
from pymc_smoothmix.model.terms.conjugate import ConjugateEffects


def add_indicators(
    state: ChainState, spec: ModelSpec, rng: np.random.Generator
) -> tuple[dict[str, Selection], BoundFunction]:
    """Add any indicator variables to `state`.

    Return each predictor's `Selection`, and the move that writes the variables from those.
    """
    terms = [term for term in spec.terms if isinstance(term, ConjugateEffects)]
    bounds = np.cumsum([1, *(len(term.selectable_terms) for term in terms)])
    starts = dict(zip(terms, bounds.tolist(), strict=False))
    included, values = np.ones(bounds[-1], dtype=bool), np.ones(bounds[-1])
    pairs = np.vstack([term.heredity + start for term, start in starts.items()])
    heredity, selections = HeredityPrior(pairs, np.zeros(len(included))), {}
    for term, start in starts.items():
        own = start + np.arange(len(term.selectable_terms))
        by_column = np.append(0, own @ term.term_columns).astype(np.int64)
        selections[term.name] = Selection(included, heredity, by_column, own)
        if term.indicator_prior:
            view = values[start : start + len(own)]
            state.add_variables([term.indicator_prior], {term.indicator_prior.name: view})

    if len(included) == 1:
        return selections, compose_moves()
    store = store_indicators.bind((rng, included, heredity, values))
    state.loaders.append(partial(apply_heredity, heredity, values, included))
    state.final_moves.append(store)
    return selections, store
