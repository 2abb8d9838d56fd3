"""Attributes of a layer that check what is assigned to them, so that they can be changed while training."""

import math
from numbers import Integral
from typing import Any, Self

from dslc.errors import InputError


class Setting:
    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name
        self._slot = f"_{name}_setting"  # torch 2.11 cannot trace a slot of the same name

    def named(self, name: str) -> Self:
        """For checking an argument that is not an attribute."""
        self.name = name
        return self

    def __get__(self, layer: Any, owner: type | None = None) -> Any:
        return self if layer is None else getattr(layer, self._slot)

    def __set__(self, layer: Any, value: Any) -> None:
        layer.__dict__[self._slot] = self.check(value)

    def check(self, value: Any) -> Any:
        raise NotImplementedError


class Choice(Setting):
    def __init__(self, *choices: str) -> None:
        self.choices = choices

    def check(self, value: Any) -> str:
        if value not in self.choices:
            raise InputError(f"`{self.name}` must be {' or '.join(map(repr, self.choices))}, not {value!r}")
        return str(value)


class Count(Setting):
    def check(self, value: Any) -> int:
        if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
            raise InputError(f"`{self.name}` must be a whole number above 0, not {value!r}")
        return int(value)


class Number(Setting):
    """A finite number that is not negative."""

    def __init__(self, optional: bool = False, positive: bool = False) -> None:
        self.optional = optional
        self.positive = positive

    def check(self, value: Any) -> float | None:
        if value is None and self.optional:
            return None
        try:
            number = float(value)
        except (TypeError, ValueError):
            number = math.nan
        if not 0 <= number < math.inf or (self.positive and number == 0):
            relation = "above" if self.positive else "of at least"
            raise InputError(f"`{self.name}` must be a number {relation} 0, not {value!r}")
        return number
