"""The options that only `bench` and `tune` have."""

from pathlib import Path
from typing import Annotated

import typer

Audio = Annotated[Path | None, typer.Option(metavar="FILE", help="The recording that a speech model is sent.")]
