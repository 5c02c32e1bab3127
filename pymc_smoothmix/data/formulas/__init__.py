"""Formula parsing, evaluation of expressions, and design matrices."""
