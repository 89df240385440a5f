"""What every tier of tests shares."""

from collections.abc import Generator
from pathlib import Path

import pytest

from testbed import ROOT, tools


def pytest_sessionstart() -> None:
    tools.ensure()


@pytest.fixture(scope="session")
def shared() -> Path | None:
    """The optional folder of other projects' CRDs and model configurations, beside the checkout."""
    folder = ROOT.parent / "shared"
    return folder if folder.is_dir() else None


def forbid_skip(report: pytest.TestReport | pytest.CollectReport) -> None:
    """A skipped test proves nothing, and nobody notices it in a green run."""
    if report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"Skipping is not allowed: {report.longrepr}"


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport() -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    forbid_skip(report)
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report() -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    report = yield
    forbid_skip(report)
    return report
