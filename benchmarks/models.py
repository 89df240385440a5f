"""Makes the GGUFs that the named parts need, or all parts. Nothing can be downloaded inside the sealed cluster."""

import sys

from benchmarks import draft, gguf_memory
from testbed import ggufs

_ORIGINALS = {"draft": (draft.MODEL,), "gguf_memory": gguf_memory.MODELS}

for part in sys.argv[1:] or _ORIGINALS:
    for original in _ORIGINALS.get(part, ()):
        ggufs.ensure(original)
