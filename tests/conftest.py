import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

import caretrail
from caretrail.execution.session import get_session
from caretrail.execution.thresholds import MIN_SPARK_SIZES, Workload
from tests.pages import wait_until_loaded
from tests.registries import ROOT, draw_registry

pytest.register_assert_rewrite("tests.analyses.trajectories.assertions", "tests.disclosure")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")
for name in (
    "SPARK_SUBMIT_OPTS",
    "SPARK_DAEMON_JAVA_OPTS",
):  # no test runs long enough to benefit from the optimizing JIT
    os.environ.setdefault(name, "-XX:TieredStopAtLevel=1")


SLOW_FIXTURES = {"spark", "browser", "shared_data", "simulated"}


def pytest_itemcollected(item):
    if SLOW_FIXTURES.intersection(item.fixturenames):
        item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def spark():
    return get_session()


@pytest.fixture
def read_on_executors(spark, monkeypatch):
    """Read as for a large registry. The later stages stay in the driver."""
    monkeypatch.setitem(MIN_SPARK_SIZES, Workload.REGISTRY_CELLS, 0)


@pytest.fixture(scope="session")
def shared_data():
    directory = ROOT.parent / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("../shared/data is absent")
    return directory


@pytest.fixture(scope="session")
def events():
    """A small registry, with sex among its columns. Copy it before changing it."""
    return draw_registry(0, 300)


@pytest.fixture(scope="session")
def result(events):
    return caretrail.find_trajectories(events, min_patients=3, quiet=True)


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    """A simulated registry, and the directory of its result."""
    directory = tmp_path_factory.mktemp("simulated")
    registry = caretrail.simulate(30_000, directory / "registry")
    caretrail.find_trajectories(registry.events, registry.patients, out=directory / "result", quiet=True)
    return registry, directory / "result"


@pytest.fixture(scope="session")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        offline_flags = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
        yield playwright.chromium.launch(executable_path=Path(chromium), args=offline_flags)


@pytest.fixture
def visit(browser):
    """Open a result's page, and assert that it raises no error and requests nothing outside the report."""
    page = browser.new_page()
    requests = []
    errors = []
    report_uris = []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))

    def open_report(directory, fragment=""):
        report_uris.append((directory / "report").as_uri())
        page.goto(f"{report_uris[-1]}/index.html{fragment}")
        return wait_until_loaded(page)

    yield open_report
    assert [url for url in requests if not url.startswith(tuple(report_uris))] == []
    assert errors == []
    page.close()
