"""What the tests and the demo run against: programs, an API server, a cluster and a stand-in Hub."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("CPUINFER_CACHE") or Path.home() / ".cache" / "cpuinfer").resolve()
