"""A part of the command line that is chosen from the model's files."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Flags:
    """Some arguments, and the plan's notes on them."""

    arguments: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    def __add__(self, other: "Flags") -> "Flags":
        return Flags(self.arguments + other.arguments, self.notes + other.notes)
