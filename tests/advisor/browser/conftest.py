"""Each browser starts once, and most tests share one server, because either costs more than a test."""

import pytest
from browsers import Tab, start

BROWSERS = [pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in ("chromium", "firefox")]


@pytest.fixture(scope="session", params=BROWSERS)
def driver(request):
    with start(request.param) as started:
        yield started


@pytest.fixture
def page(driver, address):
    """At a laptop's size. Fails the test on any script error or blocked resource."""
    tab = Tab(driver, address)
    tab.resize(1280, 720)
    yield tab
    faults = tab.run("() => window.faults")
    driver.get("about:blank")
    assert faults == []
