"""Lists a model in the format of transformers, which vLLM loads, from a few of its small files."""

import json
import traceback
from collections.abc import Callable
from contextlib import closing
from typing import TypeVar

from cpuinfer.adapters.scan import PARSING, scan
from cpuinfer.adapters.store import Chunks, Snapshot, Store
from cpuinfer.api.base import Json
from cpuinfer.api.listing import Listing, ModelFile
from cpuinfer.api.reasons import Problem, Reason
from cpuinfer.core.edits.listing_limits import check_files
from cpuinfer.core.engines.vllm.config_facts import adapter_facts, file_facts
from cpuinfer.core.engines.vllm.model_files import (
    SENTENCE_CONFIG,
    ChosenFiles,
    choose_adapter,
    choose_model,
    config_file,
    index_file,
)

MAX_CONFIG_BYTES = 1 << 20
MAX_INDEX_BYTES = 16 << 20
_MAX_SHARD_NAME_BYTES = 1 << 18
_NOTHING = (b'""', b"null", b"false", b"[", b"]", b"{", b"}")

Found = TypeVar("Found")


def list_files(store: Store, snapshot: Snapshot, *, adapter: bool) -> list[ModelFile]:
    """Returns the files that a download needs."""
    config_file(snapshot.files, adapter=adapter)
    return _choose(store, snapshot, adapter).files


def read_listing(store: Store, snapshot: Snapshot, *, adapter: bool) -> Listing:
    """Chooses a model's files and reads what planning needs."""
    pin = snapshot.pin
    reduce = adapter_facts if adapter else file_facts
    config = _read_config(store, pin, config_file(snapshot.files, adapter=adapter), reduce)
    choice = _choose(store, snapshot, adapter)
    check_files(choice.files)

    by_path = {file.path: file for file in choice.supporting}
    sentence_file = by_path.get(SENTENCE_CONFIG)
    has_template_file = any(path.startswith("chat_template.") for path in by_path)
    tokenizer_file = None if has_template_file else by_path.get("tokenizer_config.json")
    return Listing(
        revision=pin,
        files=choice.files,
        weight_bytes=sum(file.size for file in choice.weights),
        config=config,
        max_seq_length=_read_config(store, pin, sentence_file, _max_seq_length) if sentence_file else None,
        lacks_chat_template=bool(_search_optional(store, pin, tokenizer_file, _lacks_chat_template)),
    )


def _choose(store: Store, snapshot: Snapshot, adapter: bool) -> ChosenFiles:
    if adapter:
        return choose_adapter(snapshot.files)
    return choose_model(snapshot.files, _search_optional(store, snapshot.pin, index_file(snapshot.files), _shards))


def _max_seq_length(config: Json) -> int | None:
    length = config.get("max_seq_length")
    return length if type(length) is int and length > 0 else None


def _shards(index: Chunks) -> set[str]:
    names: set[bytes] = set()
    size = 0
    for path, value in scan(index):
        if len(path) == 2 and path[0] == b"weight_map" and value not in names:
            names.add(value)
            size += len(value)
            if size > _MAX_SHARD_NAME_BYTES:
                raise ValueError("names too many shards")
    return {str(json.loads(name)) for name in names}


def _lacks_chat_template(tokenizer_config: Chunks) -> bool:
    values = scan(tokenizer_config, join_small_objects=True)
    return not any(path[:1] == (b"chat_template",) and value not in _NOTHING for path, value in values)


def _search_optional(store: Store, pin: str, file: ModelFile | None, search: Callable[[Chunks], Found]) -> Found | None:
    """Searches a file that can be done without, and returns None if it is missing or broken.

    The names of the shards tell as much as a broken index.
    """
    if file is None:
        return None
    try:
        with closing(_read(store, pin, file, MAX_INDEX_BYTES)) as chunks:
            return search(chunks)
    except ValueError:
        return None
    except Problem as problem:
        if problem.reason in (Reason.InvalidModel, Reason.DownloadFailed):
            return None
        raise


def _read_config(store: Store, pin: str, file: ModelFile, reduce: Callable[[Json], Found]) -> Found:
    content = bytearray()
    for chunk in _read(store, pin, file, MAX_CONFIG_BYTES):
        content += chunk
    with PARSING:
        try:
            return reduce(_parse(file, content))
        except Problem as problem:
            # Its frames hold the whole config, which must be gone before another thread parses one.
            traceback.clear_frames(problem.__traceback__)
            raise


def _parse(file: ModelFile, content: bytearray) -> Json:
    try:
        value = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise _invalid(file, f"is not valid JSON ({error})") from None
    if not isinstance(value, dict):
        raise _invalid(file, "is not a JSON object")
    return value


def _read(store: Store, pin: str, file: ModelFile, limit: int) -> Chunks:
    if file.size > limit:
        raise _invalid(file, f"has {file.size} bytes, over the limit of {limit >> 20} MiB")
    if not file.size:
        return
    size = 0
    with closing(store.read(pin, file)) as chunks:
        for chunk in chunks:
            size += len(chunk)
            if size > limit:
                raise _invalid(file, f"is listed with {file.size} bytes, but goes past the limit of {limit >> 20} MiB")
            yield chunk


def _invalid(file: ModelFile, fact: str) -> Problem:
    return Problem(Reason.InvalidModel, f"{file.path} {fact}. Repair it, or change model.uri or model.revision.")
