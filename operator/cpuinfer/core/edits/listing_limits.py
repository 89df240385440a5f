"""What a listing must keep to, wherever it comes from, to fit a record, a status and a pod's environment."""

import json
import re

from cpuinfer.api.listing import Inspection, Listing, ModelFile, is_safe
from cpuinfer.api.reasons import Problem, Reason
from cpuinfer.api.sources import FetchItem, FetchOrder
from cpuinfer.core.engines.registry import engine_for
from cpuinfer.core.weights import Weights, fetch_items

MAX_FILES = 1000
MAX_PATH_BYTES = 255
MAX_MODEL_BYTES = 16 << 40
MAX_INSPECTION_BYTES = 2 << 20
_MAX_INSPECTION_OBJECTS = 50_000
_MAX_LISTED_BYTES = 256 << 10
# Linux starts no program with a variable of over 128 KiB. The rest is for the order's other fields.
_MAX_ORDER_BYTES = 124 << 10
_PIN = r"[0-9a-f]{40}|sha256:[0-9a-f]{64}"
_FEWER = "Remove the files that are not the model's, or save the weights in fewer shards."


def admit(listing: Listing, *, adapter: bool) -> Listing:
    """The listing as it is recorded, with only the facts that planning reads. Raises InvalidModel past a limit."""
    check_files(listing.files)
    if not re.fullmatch(_PIN, listing.revision):
        raise _invalid("the listing's revision is neither a commit nor a digest. Change model.uri.")
    if listing.weight_bytes < 0 or listing.weight_bytes > MAX_MODEL_BYTES:
        raise _invalid(f"the weights are not between 0 and {MAX_MODEL_BYTES >> 40} TiB. Change model.uri.")
    return engine_for(listing).reduce_listing(listing, adapter=adapter)


def check_files(files: list[ModelFile]) -> None:
    """Raises InvalidModel if the files are too many, too large or unsafely named."""
    if len(files) > MAX_FILES:
        raise _invalid(f"the model has {len(files)} files to load, over the limit of {MAX_FILES}. {_FEWER}")
    for file in files:
        is_printable = f"{file.digest}{file.origin}".isprintable()
        if not is_safe(file.path) or len(file.path.encode()) > MAX_PATH_BYTES or not is_printable:
            raise _invalid(f"{file.path[:80]!a} has an unusable name, or one over {MAX_PATH_BYTES} bytes. Rename it.")
        if file.size < 0 or file.size > MAX_MODEL_BYTES:
            raise _invalid(f"{file.path} is not between 0 and {MAX_MODEL_BYTES >> 40} TiB. Change model.uri.")
    if sum(file.size for file in files) > MAX_MODEL_BYTES:
        raise _invalid(f"the files hold over {MAX_MODEL_BYTES >> 40} TiB. Change model.uri.")
    _check_listed_bytes(files)


def check_together(weights: list[Weights]) -> None:
    """Raises InvalidModel if a model and its adapters do not fit into the record and the order that they share."""
    files = [file for model in weights for file in model.listing.files]
    _check_listed_bytes(files)
    order = FetchOrder(items=fetch_items(weights))
    if (size := len(order.model_dump_json(by_alias=True, exclude_none=True).encode())) > _MAX_ORDER_BYTES:
        raise _invalid(
            f"The list of {len(files)} files takes {size >> 10} KiB, and a pod can be handed "
            f"{_MAX_ORDER_BYTES >> 10} KiB. {_FEWER}"
        )


def read_inspection(log: str, items: list[FetchItem]) -> list[Listing] | None:
    """A listing for each item, from a Job's log. Whoever may edit the namespace can make that log say anything."""
    start = f"\n{log}".rfind('\n{"listings":')
    if start < 0:
        return None
    line = log[start : start + MAX_INSPECTION_BYTES + 1].partition("\n")[0]
    if len(line) > MAX_INSPECTION_BYTES or line.count("{") + line.count("[") > _MAX_INSPECTION_OBJECTS:
        raise _invalid(
            f"The Job's listing is over the limit of {MAX_INSPECTION_BYTES >> 20} MiB or "
            f"{_MAX_INSPECTION_OBJECTS} objects. {_FEWER}"
        )
    try:
        pairs = list(zip(items, Inspection.model_validate(json.loads(line)).listings, strict=True))
    except (ValueError, RecursionError):
        return None
    return [admit(listing, adapter=item.adapter) for item, listing in pairs]


def _check_listed_bytes(files: list[ModelFile]) -> None:
    size = sum(len(file.model_dump_json(exclude_none=True).encode()) for file in files)
    if size > _MAX_LISTED_BYTES:
        raise _invalid(
            f"{len(files)} files take {size >> 10} KiB to list, over the limit of {_MAX_LISTED_BYTES >> 10} KiB. "
            f"{_FEWER}"
        )


def _invalid(message: str) -> Problem:
    return Problem(Reason.InvalidModel, message)
