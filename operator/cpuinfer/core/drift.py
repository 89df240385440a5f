"""Tells whether applying a manifest would change the live object, so that a settled service causes no write."""

from typing import Any

from cpuinfer.api import kinds, quantity
from cpuinfer.api.base import Json
from cpuinfer.core.objects.meta import digest

_QUANTITY_KEYS = {"requests", "limits", "sizeLimit"}
# These never lose a field. A hash of a Secret's values could also be read in places where the values cannot.
_FIXED_FIELDS = (kinds.SECRET.name, kinds.CLAIM.name)


def stamped(manifest: Json) -> Json:
    """Adds a hash of the manifest. A comparison alone would miss a field that is no longer wanted."""
    hashed = manifest["metadata"] if manifest["kind"] in _FIXED_FIELDS else manifest
    annotations = manifest["metadata"].get("annotations", {}) | {kinds.APPLIED_ANNOTATION: digest(hashed)}
    return manifest | {"metadata": manifest["metadata"] | {"annotations": annotations}}


def is_applied(manifest: Json, live: Json) -> bool:
    # An added key is somebody else's field everywhere but in a selector, which is replaced whole.
    selectors = [each.get("spec", {}).get("selector") for each in (manifest, live)]
    return selectors[0] in (None, selectors[1]) and _covers(live, manifest)


def _covers(live: Any, wanted: Any, is_quantity: bool = False) -> bool:
    """Allows for what the API server does: it adds defaults, drops zero values and respells quantities."""
    if live is None:
        return not wanted
    if isinstance(wanted, dict):
        return isinstance(live, dict) and all(
            _covers(live.get(key), value, is_quantity or key in _QUANTITY_KEYS) for key, value in wanted.items()
        )
    if isinstance(wanted, list):
        return len(live) == len(wanted) and all(map(_covers, live, wanted))
    return bool(live == wanted or (is_quantity and quantity.parse(live) == quantity.parse(wanted)))
