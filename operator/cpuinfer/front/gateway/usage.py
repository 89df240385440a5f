"""Reads the token counts from an answer while it passes, in bounded memory and wherever its chunks are cut."""

import json
import re
from contextlib import suppress
from typing import NamedTuple

# Within a JSON string the quotes would be escaped, so no text can look like this.
_USAGE = re.compile(rb'"usage" ?: ?(?=\{)')
_NO_CHOICES = re.compile(rb'"choices" ?: ?\[ ?\]')
# Clients hang up when they see one of these, which may be before the service has ended its answer.
_LAST_EVENTS = (b"\ndata: [DONE]", b"\nevent: message_stop", b"\nevent: response.completed")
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

    def __init__(self, is_stream: bool, hides_usage: bool, most: int | None = None) -> None:
        """`most` is the highest count that the request can have. A higher one is not the engine's."""
        self._most = most or 2**31
        self._is_stream, self._hides_usage = is_stream, hides_usage and is_stream
        self._counted: Tokens | None = None
        self._events = 0
        self._recent, self._held = b"\n", b""
        self._line_start = b"\n"
        self._is_passing_line = self._dropped_last = self._has_ended = False

    def feed(self, chunk: bytes) -> bytes:
        """An empty chunk marks the end."""
        self._has_ended = not chunk
        self._scan(chunk)
        if self._is_stream:
            joined = self._line_start + chunk
            self._events += joined.count(b"\ndata:")
            self._line_start = joined[-len(b"data:") :]
        return self._without_usage(chunk) if self._hides_usage else chunk

    @property
    def is_whole(self) -> bool:
        """True if the answer has ended, or has come to its last event."""
        return self._has_ended or any(event in self._recent for event in _LAST_EVENTS)

    def tokens(self, prompt_guess: int) -> Tokens:
        """Returns the engine's counts. Where a stream has none, or only the first, each event counts as a token."""
        counted = self._counted
        if counted and (self.is_whole or counted.output > 1):
            return counted
        # A recording has no guess.
        if self.is_whole and not (self._is_stream and prompt_guess):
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
                output = self._sum(usage, _OUTPUT_FIELDS)
                input = self._sum(usage, _INPUT_FIELDS) or self._sum(usage, ("total_tokens",)) - output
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

    def _sum(self, usage: dict[str, object], fields: tuple[str, ...]) -> int:
        counts = (usage.get(field) for field in fields)
        return sum(count for count in counts if isinstance(count, int) and 0 <= count <= self._most)
