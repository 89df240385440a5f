"""Finds a model in each engine's formats, and plans the service that would serve it."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cpuinfer.api.base import Json
from cpuinfer.api.listing import Listing
from cpuinfer.api.reasons import Problem
from cpuinfer.api.resource import InferenceService
from cpuinfer.api.sources import Source
from cpuinfer.api.status import Plan
from cpuinfer.cli.drafts import Draft
from cpuinfer.cli.errors import CommandError
from cpuinfer.cli.offline import DescribedCluster, read_source
from cpuinfer.core.engines.protocol import Engine
from cpuinfer.core.engines.registry import ENGINES, engine_for
from cpuinfer.core.planning.forecast import Format, Load, Outline
from cpuinfer.core.settings import Settings
from cpuinfer.core.weights import Weights, sources

# vLLM hands out its KV cache in blocks of this many tokens, and sets one aside.
_BLOCK = 128


@dataclass(frozen=True)
class Candidate:
    """One engine with one format of the model."""

    engine: Engine
    format: Format
    manifest: Json
    plan: Plan
    is_found: bool
    """False if no files in this format are known, so that the manifest's `model.uri` is a placeholder."""


class Comparison:
    """A model, and the pod and the load that it is compared for."""

    def __init__(self, uri: str, folder: Path | None, cpus: int, features: list[str], load: Load) -> None:
        self._uri, self._folder, self._cpus, self._load = uri, folder, cpus, load
        self._source = Source.parse(uri)
        self._listing = read_source(self._source, "", folder, None)
        is_arm = not {"ASIMD", "BF16"}.isdisjoint(features)
        self._cluster = DescribedCluster(False, None, "arm64" if is_arm else "amd64", features)
        engine = engine_for(self._listing)
        self.model: Outline = engine.outline(self._listing)
        if self.model.task != "generate":
            raise CommandError(
                f"The task of {self._source.uri} is {self.model.task}, and only generated text is forecast. "
                "Deploy it, and measure it with `cpuinfer bench`."
            )
        length = load.prompt_tokens + load.output_tokens
        if self.model.context and length > self.model.context:
            raise CommandError(
                f"A request of {length} tokens exceeds the model's context of {self.model.context}. "
                "Lower --prompt-tokens or --output-tokens."
            )
        self._formats = [
            (engine, format) for engine in ENGINES.values() for format in engine.formats(self.model, features)
        ]
        self._original = self._source.default_name
        for _, format in self._formats:
            self._original = self._original.removesuffix(format.repository_suffix)

    def candidates(self) -> Iterator[Candidate | str]:
        """Yields each format's candidate, or the reason why the operator would refuse it."""
        for engine, format in self._formats:
            try:
                yield self._candidate(engine, format)
            except Problem as problem:
                yield f"{engine.title} in {format.name} is left out: {problem.message}"

    def _candidate(self, engine: Engine, format: Format) -> Candidate:
        found = self._find(engine, format)
        name = Draft.name_from(self._original)
        placeholder = f"OWNER/NAME{format.repository_suffix}"
        uri, listing = found or (placeholder, engine.imagined_listing(self.model, format))
        draft, load = _draft(uri, format), self._load
        draft.set("resources.requests.cpu", str(self._cpus))

        def plan() -> Plan:
            service = InferenceService.parse(draft.manifest(name, "default"))
            weights = [Weights.of(sources(service.spec)[0], listing)]
            return engine.plan(service, weights, self._cluster.cluster(service), Settings()).summary

        # Only what the default plan lacks for all users at once is written into the spec.
        length = load.prompt_tokens + load.output_tokens
        if load.users > engine.usual_batch:
            draft.set("engine.maxNumSeqs", load.users)
        if plan().max_model_len < length:
            draft.set("engine.maxModelLen", length)
        usual, tokens = plan(), (load.users * math.ceil(length / _BLOCK) + 1) * _BLOCK
        if not usual.max_num_seqs and 0 < usual.kv_cache_tokens < tokens:
            draft.set("engine.kvCacheGiB", math.ceil(usual.kv_cache_gib * tokens / usual.kv_cache_tokens))
            draft.set("engine.maxModelLen", usual.max_model_len)
        return Candidate(engine, format, draft.manifest(name, None), plan(), is_found=found is not None)

    def _find(self, engine: Engine, format: Format) -> tuple[str, Listing] | None:
        """Looks in the given source, and on the Hub under the same owner's usual name for that format."""

        def fits(listing: Listing) -> bool:
            return engine_for(listing) is engine and engine.outline(listing).stored_as == format.stored_as

        if fits(self._listing):
            return self._uri, self._listing
        if self._source.scheme != "hf" or self._folder:
            return None
        given = self._source.location
        for uri in dict.fromkeys((given, self._original + format.repository_suffix)):
            with suppress(Problem):
                spec = InferenceService.parse(_draft(uri, format).manifest("model", "default")).spec
                if fits(listing := read_source(sources(spec)[0], "", None, None)):
                    return uri, listing
        return None


def _draft(uri: str, format: Format) -> Draft:
    draft = Draft()
    for path, value in {"model.uri": uri, **format.fields}.items():
        draft.set(path, value)
    return draft
