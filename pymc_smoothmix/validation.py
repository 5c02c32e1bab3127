"""Validation of scalar arguments and of names, with uniform error messages."""

from collections.abc import Collection, Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np


def validate_boolean(value: Any, name: str) -> bool:
    """Return `value` as a bool. Truthiness is not enough: the string "False" is true."""
    if not (isinstance(value, Integral | np.bool_) and value in (0, 1)):
        raise TypeError(f"`{name}` must be True or False, not {value!r}.")
    return bool(value)


def validate_count(value: Any, name: str, maximum: int) -> None:
    """Raise unless `value` has an integer type and is from 1 to `maximum`."""
    is_integer = isinstance(value, Integral) and not isinstance(value, bool)
    if not (is_integer and 1 <= value <= maximum):
        raise ValueError(f"`{name}` must be an integer from 1 to {maximum:,}, not {value!r}.")


def validate_positive_integer(name: str, value: Any, optional: bool = False) -> Any:
    """Return `value` as an int. A float such as 1e3 is accepted, and None if `optional`."""
    if optional and value is None:
        return None
    if not (isinstance(value, Real) and float(value) >= 1 and float(value).is_integer()):
        raise ValueError(f"`{name}` must be a positive integer, not {value!r}.")
    return int(float(value))


def validate_names(names: Iterable[Any], valid_names: Collection[str], description: str) -> None:
    """Raise if any of `names` is not in `valid_names`. `description` says what a name denotes."""
    for name in names:
        if not isinstance(name, str) or name not in valid_names:
            raise ValueError(f"Unknown {description}: {name!r}. Choose from {list(valid_names)}.")
