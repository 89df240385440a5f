"""Learn what the planner needs from a source's listing and a few of its small files."""

import json
from contextlib import closing

from cpuinfer.adapters.store import Snapshot, Store
from cpuinfer.api.base import Json
from cpuinfer.api.listing import Inspection, Listing, ModelFile
from cpuinfer.api.reasons import Problem, Reason
from cpuinfer.api.sources import FetchOrder, Source
from cpuinfer.core.files import SENTENCE_CONFIG, choose_adapter, choose_model, config_file, index_file
from cpuinfer.fetch.stores import Access, open_store

MAX_CONFIG_BYTES = 1 << 20
MAX_INDEX_BYTES = 16 << 20


def inspect(source: Source, *, token: str | None = None, pin: str | None = None, adapter: bool = False) -> Listing:
    """Reads `pin` if given, else resolves the source's revision. Blocks, and raises `Problem`."""
    with open_store(source, Access(token=token)) as store:
        return read_listing(store, pin, adapter=adapter)


def inspect_order(order: FetchOrder, access: Access) -> Inspection:
    listings = []
    for item in order.items:
        with open_store(item.source, access) as store:
            listings.append(read_listing(store, item.pin, adapter=item.adapter))
    return Inspection(listings=listings)


def read_listing(store: Store, wanted_pin: str | None, *, adapter: bool) -> Listing:
    snapshot = store.snapshot(wanted_pin)
    pin, files = snapshot.pin, snapshot.files
    config = _read_object(store, pin, config_file(files, adapter=adapter), MAX_CONFIG_BYTES)
    choice = choose_adapter(files) if adapter else choose_model(files, _read_optional(store, pin, index_file(files)))
    settled = store.settle(Snapshot(pin, choice.files))
    if wanted_pin not in (None, settled.pin):
        raise Problem(
            Reason.RevisionNotFound,
            "the files have changed since they were pinned. Restore them, or set model.revision "
            "(or the adapter's revision) to any new label to pin what is there now.",
        )

    sentence_file = next((file for file in choice.supporting if file.path == SENTENCE_CONFIG), None)
    sentence_config = _read_object(store, pin, sentence_file, MAX_CONFIG_BYTES) if sentence_file else {}
    max_seq_length = sentence_config.get("max_seq_length")
    by_path = {file.path: file for file in choice.supporting}
    has_template_file = any(path.startswith("chat_template.") for path in by_path)
    tokenizer = None if has_template_file else _read_optional(store, pin, by_path.get("tokenizer_config.json"))
    return Listing(
        revision=settled.pin,
        files=settled.files,
        weight_bytes=sum(file.size for file in choice.weights),
        config=config,
        max_seq_length=max_seq_length if type(max_seq_length) is int and max_seq_length > 0 else None,
        lacks_chat_template=tokenizer is not None and not tokenizer.get("chat_template"),
    )


def _read_optional(store: Store, pin: str, file: ModelFile | None) -> Json | None:
    """For a file that can be done without: the names of the shards tell as much as a broken index."""
    try:
        return _read_object(store, pin, file, MAX_INDEX_BYTES) if file else None
    except Problem as problem:
        if problem.reason in (Reason.InvalidModel, Reason.DownloadFailed):
            return None
        raise


def _read_object(store: Store, pin: str, file: ModelFile, limit: int) -> Json:
    content = bytearray()
    if 0 < file.size <= limit:
        with closing(store.read(pin, file)) as chunks:
            for chunk in chunks:
                content += chunk
                if len(content) > limit:
                    break
    if (size := max(file.size, len(content))) > limit:
        raise _invalid(file, f"has {size} bytes, over the limit of {limit >> 20} MiB")
    try:
        value = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise _invalid(file, f"is not valid JSON ({error})") from None
    if not isinstance(value, dict):
        raise _invalid(file, "is not a JSON object")
    return value


def _invalid(file: ModelFile, fact: str) -> Problem:
    return Problem(Reason.InvalidModel, f"{file.path} {fact}. Repair it, or change model.uri or model.revision.")
