import pytest
from app_harness import App, Page


@pytest.fixture(scope="session")
def running_app(tmp_path_factory):
    with App(tmp_path_factory.mktemp("home")) as app:
        yield app


@pytest.fixture
def app(running_app):
    """With no clips, no jobs and no settings. Most tests share one, because each start imports torch."""
    yield running_app
    running_app.clear()


@pytest.fixture
def own_app(tmp_path):
    """Not yet started, for a test that changes its surroundings, or ends it."""
    app = App(tmp_path / "home")
    yield app
    if app.process:
        app.stop()


@pytest.fixture
def blank_browser(browser):
    """No script may fail, and the page must not break its own security policy. Refusals are part of its work."""
    browser.get_log("browser")
    yield browser
    browser.get("about:blank")
    complaints = [entry for entry in browser.get_log("browser") if entry["level"] == "SEVERE"]
    assert [entry for entry in complaints if entry["source"] != "network"] == []


@pytest.fixture
def page(app, blank_browser):
    return Page(blank_browser, app).open()
