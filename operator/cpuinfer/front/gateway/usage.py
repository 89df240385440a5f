"""Reads the token counts from an answer while it passes, in bounded memory and wherever its chunks are cut."""

import json
import re
from contextlib import suppress
from typing import NamedTuple

# Within a JSON string the quotes would be escaped, so no text can look like this.
_USAGE = re.compile(rb'"usage" ?: ?(?=\{)')
_NO_CHOICES = re.compile(rb'"choices" ?: ?\[ ?\]')
_LONGEST_USAGE = 1024
_LONGEST_HELD_LINE = 8192
_DECODER = json.JSONDecoder()

# OpenAI's names, and then those of its Responses API and of Anthropic, who counts cached tokens apart.
_INPUT_FIELDS = ("prompt_tokens", "input_tokens", "cache_read_input_tokens")
_OUTPUT_FIELDS = ("completion_tokens", "output_tokens")


class Tokens(NamedTuple):
    input: int = 0
    output: int = 0
    estimated: bool = False


class Meter:
    """Is given each chunk of one answer, and returns what to pass on."""

    def __init__(self, is_stream: bool, hides_usage: bool) -> None:
        self._is_stream, self._hides_usage = is_stream, hides_usage and is_stream
        self._counted: Tokens | None = None
        self._events = 0
        self._recent = self._held = b""
        self._line_start = b"\n"
        self._is_passing_line = self._dropped_last = False

    def feed(self, chunk: bytes) -> bytes:
        """An empty chunk marks the end."""
        self._scan(chunk)
        if self._is_stream:
            joined = self._line_start + chunk
            self._events += joined.count(b"\ndata:")
            self._line_start = joined[-len(b"data:") :]
        return self._without_usage(chunk) if self._hides_usage else chunk

    def tokens(self, is_whole: bool, prompt_guess: int) -> Tokens:
        """Returns the engine's counts. Where it gave none, or only the first, each event counts as a token."""
        counted = self._counted
        if counted and (is_whole or counted.output > 1):
            return counted
        if is_whole and not self._is_stream:
            return Tokens()
        return Tokens(counted.input if counted else prompt_guess, self._events, estimated=True)

    def _scan(self, chunk: bytes) -> None:
        text = self._recent + chunk
        for found in _USAGE.finditer(text):
            # An object that is cut short is read with the next chunk.
            with suppress(ValueError, RecursionError):
                usage, _ = _DECODER.raw_decode(text[found.end() : found.end() + _LONGEST_USAGE].decode("latin-1"))
                # The highest count holds. So a "usage" in a tool's schema or arguments cannot lower the bill.
                before = self._counted or Tokens()
                output = _sum(usage, _OUTPUT_FIELDS)
                input = _sum(usage, _INPUT_FIELDS) or _sum(usage, ("total_tokens",)) - output
                self._counted = Tokens(max(before.input, input), max(before.output, output))
        self._recent = text[-_LONGEST_USAGE - len(b'"usage" : ') :]

    def _without_usage(self, chunk: bytes) -> bytes:
        """Leaves out the event that has usage and no choices, on which many clients would fail."""
        *lines, self._held = (self._held + chunk).split(b"\n")
        kept = []
        for line in lines:
            is_short = not self._is_passing_line and len(line) <= _LONGEST_HELD_LINE
            is_usage = is_short and bool(_NO_CHOICES.search(line) and _USAGE.search(line))
            if not is_usage and not (self._dropped_last and is_short and not line.strip()):
                kept.append(line + b"\n")
            self._is_passing_line, self._dropped_last = False, is_usage
        if not chunk or len(self._held) > _LONGEST_HELD_LINE:
            kept.append(self._held)
            self._held, self._is_passing_line = b"", True
        return b"".join(kept)


def _sum(usage: dict[str, object], fields: tuple[str, ...]) -> int:
    counts = (usage.get(field) for field in fields)
    return sum(count for count in counts if isinstance(count, int) and 0 <= count < 2**31)
