"""Reads the numbers of a model's config, and refuses those that no model has."""

import math
from typing import Any

from cpuinfer.api.base import Json
from cpuinfer.core.engines.vllm.config_facts import malformed, section

# Each is far above any model's.
LONGEST_CONTEXT = 2**31 - 1
MOST_LAYERS = MOST_HEADS = 2**12
WIDEST_HEAD = 2**16


class Config:
    """One object of a config. It gives only the keys that a listing keeps, so that none can be forgotten there."""

    def __init__(self, values: Json, kept: frozenset[str]) -> None:
        self._values, self._kept = values, kept
        self.guessed: list[str] = []

    def has(self, key: str) -> bool:
        if key not in self._kept:
            raise KeyError(f"{key} is not recorded. Add it to config_facts.py.")
        return key in self._values

    def get(self, key: str, default: Any = None) -> Any:
        return self._values[key] if self.has(key) else default

    def section(self, key: str) -> Json:
        return section(self._values, key) if self.has(key) else {}

    def sections(self, key: str) -> list[Json]:
        """Returns the objects inside the object under `key`."""
        outer = self.section(key)
        return [section(outer, name) for name in outer]

    def find(self, *keys: str, most: int = LONGEST_CONTEXT) -> int | None:
        """Returns the number under the first of these keys that has one."""
        for key in filter(self.has, keys):
            value = self._values[key]
            # Some models list a value for each layer. The largest is the safe one.
            members = value if isinstance(value, list) else [value]
            numbers = [positive_number(key, member, most) for member in members if member]
            if numbers:
                return math.ceil(max(numbers))
        return None

    def need(self, *keys: str, guess: int, most: int) -> int:
        """Returns what `find` does, or else the guess, which it notes in `guessed`."""
        if (found := self.find(*keys, most=most)) is None:
            self.guessed.append(keys[0])
        return found or guess


def positive_number(key: str, value: Any, most: int) -> float:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if not (is_number and value > 0 and value <= most):
        raise malformed(key, f"is not a positive number of at most {most}")
    return float(value)
