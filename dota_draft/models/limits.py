"""Checks on an architecture's settings."""

import math
from numbers import Integral, Real

from dota_draft.errors import UserError


def require(valid: bool, key: str, value: object, rule: str) -> None:
    if not valid:
        raise UserError(f"arch.{key}={value} must {rule}.")


def is_number(value: object, kind: type = Real) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def check_size(**sizes: int) -> None:
    for key, size in sizes.items():
        require(is_number(size, Integral) and size >= 1, key, size, "be a whole number, at least 1")


def check_dropout(dropout: float) -> None:
    require(is_number(dropout) and 0 <= dropout < 1, "dropout", dropout, "be from 0 to below 1")


def check_penalty(l2: float) -> None:
    require(is_number(l2) and 0 <= l2 < math.inf, "l2", l2, "be a finite number, 0 or more")
