"""The manual's links lead somewhere, and its examples of a CpuInferenceService are valid."""

import re
from pathlib import Path

import pytest
import yaml

from cpuinfer.api import kinds
from cpuinfer.api.gateway import Gateway
from cpuinfer.api.resource import InferenceService
from testbed import ROOT

PAGES = [ROOT / "README.md", ROOT / "benchmarks/README.md", *sorted((ROOT / "docs").glob("*.md"))]
MINIMAL = {"metadata": {"name": "example"}, "spec": {"model": {"uri": "owner/model"}}}
CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page: Path) -> str:
    return CODE_BLOCK.sub("", page.read_text())


def anchors(page: Path) -> set[str]:
    """The anchors that GitHub gives to the page's headings."""
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page: Path, link: str) -> bool:
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def is_service(document) -> bool:
    """True for a whole CpuInferenceService, and for a part of one that starts at its top level."""
    if not isinstance(document, dict):
        return False
    return document.get("kind") == kinds.INFERENCE_SERVICE.name or document.keys() <= {"metadata", "spec", "status"}


def merged(base, fragment):
    if not isinstance(base, dict) or not isinstance(fragment, dict):
        return fragment
    return base | {key: merged(base.get(key), value) for key, value in fragment.items()}


@every_page
def test_relative_links_and_their_anchors_exist(page):
    links = [link for link in re.findall(r"\]\(([^)\s]+)\)", prose(page)) if "://" not in link]
    assert [link for link in links if not leads_somewhere(page, link)] == []


@every_page
def test_examples_of_a_service_or_a_gateway_parse(page):
    blocks = [text for language, text in CODE_BLOCK.findall(page.read_text()) if language == "yaml"]
    documents = [document for block in blocks for document in yaml.safe_load_all(block)]
    for document in filter(is_service, documents):
        InferenceService.parse(document if "kind" in document else merged(MINIMAL, document))
    for document in documents:
        if isinstance(document, dict) and document.get("kind") == kinds.GATEWAY.name:
            Gateway.parse(document)
