"""The named sets of default priors."""

from enum import Enum


class PriorPreset(Enum):
    """The defaults that apply wherever `priors` has no setting."""

    DEFAULT = "default"
    FIXED = "fixed"
    PUBLISHED = "published"

    @property
    def is_adaptive(self) -> bool:
        """Whether the priors have learnt scales, heredity and a minimum dispersion.

        An adaptive preset also counts trials as observations and orthogonalises the columns. The
        others have fixed scales, on columns that are only standardised.
        """
        return self is PriorPreset.DEFAULT

    @property
    def is_published(self) -> bool:
        """Whether the hyperparameters are the paper's, with component 0 as the reference."""
        return self is PriorPreset.PUBLISHED
