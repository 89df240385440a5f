"""The chart, and copies of it that stand for other versions."""

import json
import re
import shutil

import yaml

from generate import CHART
from testbed.process import run

HOME = "cpuinfer-system"
IMAGE = "--set-string=image.repository=registry.test/cpuinfer,image.tag=1"


def helm(server, *args):
    return run("helm", f"--kubeconfig={server.kubeconfig}", f"--namespace={HOME}", *args)


def operator_container(server):
    deployment = json.loads(server.kubectl("get", "deployment/cpuinfer", "-n", HOME, "-o", "json").stdout)
    return deployment["spec"]["template"]["spec"]["containers"][0]


def earlier_chart(folder, version):
    """Its CRDs lack a field each, and it gives the operator less memory.

    As it was released, 0.1.0 has no policy, no version in its CRDs, and a proxy's password in its Deployment.
    """
    chart = shutil.copytree(CHART, folder / version)

    def edit(path, pattern, replacement):
        text, count = re.subn(pattern, replacement, (chart / path).read_text())
        assert count, pattern
        (chart / path).write_text(text)

    crds = list(yaml.safe_load_all((chart / "files/crd.yaml").read_text()))
    schemas = [crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] for crd in crds]
    for schema in schemas:
        del schema["properties"]["spec"]["properties"]["pod"]["properties"]["priorityClassName"]
        schema["title"] = f"cpuinfer {version}"
    if version == "0.1.0":
        (chart / "templates/crd-policy.yaml").unlink()
        edit("templates/_helpers.tpl", 'contains "@" \\$value', "false")
        for schema in schemas:
            del schema["title"]
    (chart / "files/crd.yaml").write_text(yaml.safe_dump_all(crds))
    edit("Chart.yaml", r"(?m)^(version|appVersion): .*", rf"\1: {version}")
    edit("values.yaml", "memory: 768Mi", "memory: 512Mi")
    return chart
