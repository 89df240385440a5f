"""A page for one use shows the services of its example."""

import pytest
import yaml

from support import pages
from testbed import ROOT


@pytest.mark.parametrize("page", ["classification", "gateway", "rag", "speech", "tool-calling"])
def test_the_page_shows_its_example(page):
    assert pages.services(page) == list(yaml.safe_load_all((ROOT / f"examples/{page}.yaml").read_text()))
