"""Prometheus metrics of what clients see, for an engine that does not measure that itself."""

import time
from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Histogram

SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 30, 60, 120, 300, 600)


class Measures:
    """The outcome and the latencies of inference requests."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        self.responses = Counter(
            "cpuinfer_responses", "Inference requests that have ended.", ["status"], registry=self.registry
        )
        self.first_token = self._histogram(
            "cpuinfer_time_to_first_token_seconds", "The wait for a stream's first event."
        )
        self.gap = self._histogram("cpuinfer_inter_token_seconds", "The time between two pieces of a stream.")
        self.duration = self._histogram("cpuinfer_request_seconds", "The time until an answer has ended.")
        # A series that appears with its first failure has no rate.
        for status in ("2xx", "4xx", "5xx"):
            self.responses.labels(status)

    def stream_timer(self, began: float) -> Callable[[bytes], bytes]:
        """Returns what to call with each piece of one stream, whose request arrived at that time."""
        histogram, last = self.first_token, began

        def note(piece: bytes) -> bytes:
            nonlocal histogram, last
            # A comment only keeps the connection open while the prompt is read.
            if piece and not piece.startswith(b":"):
                now = time.monotonic()
                histogram.observe(now - last)
                histogram, last = self.gap, now
            return piece

        return note

    def _histogram(self, name: str, meaning: str) -> Histogram:
        return Histogram(name, meaning, buckets=SECONDS, registry=self.registry)
