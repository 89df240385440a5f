"""Derives crds/ and the chart's CRD from the API models, then manifests/ and bundle/ from the chart."""

import re
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import yaml

import bundle
from cpuinfer.api import manifests
from cpuinfer.core.settings import Settings
from testbed import ROOT, tools
from testbed.process import run

CHART = bundle.CHART
MANIFESTS = {
    "crd.yaml": "manifests/crd",
    "crd-policy.yaml": "manifests/crd",
    "rbac.yaml": "manifests/operator",
    "user-roles.yaml": "manifests/operator",
    "deployment.yaml": "manifests/operator",
}


def generated() -> Iterator[tuple[Path, str]]:
    """Each file and what it should hold. Lazy, because the manifests are rendered from the CRD on disk."""
    crds = run(sys.executable, "-m", "cpuinfer.api.crd").stdout
    for crd in yaml.safe_load_all(crds):
        yield ROOT / "crds" / bundle.crd_file(crd), manifests.dump([crd])
    yield CHART / "files/crd.yaml", crds
    for name, folder in MANIFESTS.items():
        yield ROOT / folder / name, render(name)
    objects = [manifest for name in MANIFESTS for manifest in yaml.safe_load_all(render(name))]
    yield from bundle.files(yaml.safe_load((CHART / "Chart.yaml").read_text()), objects)


@cache
def render(name: str) -> str:
    text = bundle.render_chart(Settings.helper_image, f"--show-only=templates/{name}")
    body = re.sub(r"^# Source: .*\n", "", text, flags=re.MULTILINE).strip()
    return f"# Generated from charts/cpuinfer/templates/{name} by `make generate`. Do not edit.\n{body}\n"


if __name__ == "__main__":
    tools.ensure()
    for path, content in generated():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
