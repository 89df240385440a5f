"""From a source to the store that reads it. Client libraries are imported on use: a warm start needs none."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

from cpuinfer.adapters.store import Store
from cpuinfer.api.reasons import Problem, Reason
from cpuinfer.api.sources import Source


@dataclass(frozen=True)
class Access:
    """What reaching a source takes, beyond its uri."""

    token: str | None = field(default=None, repr=False)


@contextmanager
def open_store(source: Source, access: Access) -> Iterator[Store]:
    """Any `Problem` raised meanwhile gains the source's name, since a service may have several."""
    try:
        with closing(_store(source, access)) as store:
            yield store
    except Problem as problem:
        raise Problem(problem.reason, f"{source.uri}: {problem.message}") from None


def _store(source: Source, access: Access) -> Store:
    if source.scheme != "hf":
        raise Problem(Reason.InvalidSpec, "only models on the Hub can be read. Set model.uri to owner/name.")
    from cpuinfer.adapters.hub import Hub

    return Hub(source, access.token)
