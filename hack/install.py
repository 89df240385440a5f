"""`make image` and `make install`. It needs only the standard library, and make passes its variables on."""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from testbed import ROOT
from testbed.image_tag import image_tag
from testbed.process import Argument, Failure, run, say

_REPOSITORY = r"[\w.-]+(:\d+)?(/[a-z0-9][a-z0-9._-]*)+"
_NODE_PLATFORMS = "jsonpath={range .items[*].status.nodeInfo}{.operatingSystem}/{.architecture} {end}"


def _words(variable: str) -> list[str]:
    try:
        return shlex.split(os.environ.get(variable, ""))
    except ValueError as error:
        raise Failure(f"{variable} cannot be split into words: {error}.") from None


def _require(program: str, purpose: str) -> None:
    if not shutil.which(program):
        raise Failure(f"{program} is not installed, and it is needed {purpose}.")


def _run_aloud(*command: Argument) -> None:
    # Standard output is kept for the image's name.
    if subprocess.run(command, stdout=sys.stderr).returncode:
        raise Failure(f"{command[0]} failed. Its own message is above.")


def _repository() -> str:
    repository = os.environ.get("IMAGE", "")
    if not re.fullmatch(_REPOSITORY, repository):
        raise Failure(
            "Set IMAGE to a registry and a name with no tag, such as IMAGE=registry.example.com/cpuinfer. "
            "The tag is made from the code."
        )
    return repository


def _engine() -> list[str]:
    if chosen := _words("ENGINE"):
        _require(chosen[0], "as the ENGINE")
        return chosen
    for program in ("podman", "docker", "buildah"):
        if shutil.which(program) and not run(program, "info", check=False).returncode:
            return [program]
    raise Failure("Install podman, docker or buildah, and start its engine.")


def _platforms() -> list[str]:
    """Returns those that were asked for, or else those of the nodes in the cluster that Helm will use."""
    if chosen := os.environ.get("PLATFORMS", "").replace(",", " ").split():
        return sorted(set(chosen))
    way_out = "Check the kubeconfig, or name the platforms, as in PLATFORMS=linux/amd64,linux/arm64."
    _require("kubectl", "to read the nodes' platforms unless you set PLATFORMS")
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--kubeconfig", default="")
    parser.add_argument("--kube-context", default=os.environ.get("HELM_KUBECONTEXT", ""))
    helm, _ = parser.parse_known_args(_words("HELM_ARGS"))
    target = (f"--kubeconfig={helm.kubeconfig}", f"--context={helm.kube_context}", "--request-timeout=30s")
    nodes = run("kubectl", "get", "nodes", *target, f"--output={_NODE_PLATFORMS}", check=False)
    if nodes.returncode:
        raise Failure(f"The cluster's nodes cannot be read. {way_out}\n{nodes.stderr}")
    if found := sorted({platform for platform in nodes.stdout.split() if platform.startswith("linux/")}):
        return found
    raise Failure(f"The cluster has no Linux node to build for. {way_out}")


def push_image(repository: str) -> str:
    """Builds and pushes the image, and returns its tag."""
    engine, platforms, base = _engine(), _platforms(), os.environ.get("BASE", "")
    options = [f"--platform={','.join(platforms)}", *([f"--build-arg=BASE={base}"] if base else [])]
    options += _words("BUILD_ARGS")
    tag = image_tag(*options)
    image = f"{repository}:{tag}"
    say(f"Building {image} for {' and '.join(platforms)}")
    if len(platforms) == 1:
        _run_aloud(*engine, "build", *options, f"--tag={image}", ROOT)
        _run_aloud(*engine, "push", *_words("PUSH_ARGS"), image)
    elif any(Path(word).name == "docker" for word in engine):
        _run_aloud(*engine, "buildx", "build", *options, f"--tag={image}", "--push", ROOT)
    else:
        # A build adds to the list that an earlier one has left.
        run(*engine, "manifest", "rm", image, check=False)
        _run_aloud(*engine, "build", *options, f"--manifest={image}", ROOT)
        _run_aloud(*engine, "manifest", "push", "--all", *_words("PUSH_ARGS"), image, f"docker://{image}")
    return tag


def install_chart(repository: str, tag: str) -> None:
    say("Installing the chart")
    _run_aloud(
        *("helm", "upgrade", "--install", "cpuinfer", ROOT / "charts/cpuinfer"),
        *("--namespace=cpuinfer-system", "--create-namespace", "--wait"),
        # --reuse-values would keep the earlier chart's defaults too.
        "--reset-then-reuse-values",
        f"--set-string=image.repository={repository},image.tag={tag},image.digest=",
        *_words("HELM_ARGS"),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=["image", "install"])
    installs = parser.parse_args().target == "install"
    repository = _repository()
    if installs:
        _require("helm", "to install the chart")
    tag = push_image(repository)
    if installs:
        install_chart(repository, tag)
    print(f"{repository}:{tag}")


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        sys.exit(str(failure))
