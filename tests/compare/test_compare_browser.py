"""The page in headless Chromium. What is checked is the canvas's own pixels."""

import itertools

import pytest

from dain.cli import main

pytestmark = pytest.mark.slow

ORIGINAL_NAME = """<img src=x onerror="document.title='run'"> &amp; $script <!--<script>.mkv"""
RESULT_NAME = "<b>é 動画 'bold' %s.mkv"
# Each result frame is 5 or 25 levels brighter than the original frame that belongs with it.
ORIGINALS = [40, 80, 120, 160]
RESULTS = [45, 65, 85, 105, 125, 145, 165, 185]
_READ_SIDES = """
    const pixel = (x) => document.getElementById("screen").getContext("2d").getImageData(x, 4, 1, 1).data[1];
    const sides = () => [pixel(10), pixel(54)];
"""


@pytest.fixture(scope="module")
def page_file(tmp_path_factory, write_clip):
    folder = tmp_path_factory.mktemp("page")
    clips = write_clip(folder / ORIGINAL_NAME, ORIGINALS, 4), write_clip(folder / RESULT_NAME, RESULTS, 8)
    assert main(["compare", *map(str, clips), "-o", str(folder / "page.html"), "--no-cuts", "--device", "cpu"]) == 0
    for clip in clips:
        clip.unlink()
    return folder / "page.html"


class Page:
    def __init__(self, browser):
        self.browser = browser

    def __getitem__(self, name):
        return self.browser.find_element("id", name)

    def choose(self, name, value):
        self[name].find_element("css selector", f"option[value='{value}']").click()

    def sides(self):
        return pytest.approx(self.browser.execute_script(f"{_READ_SIDES} return sides();"), abs=1)

    def play(self, seconds):
        """The two sides at each animation frame, over this much of a clock that the test runs."""
        self["play"].click()
        return self.browser.execute_script(
            f"""{_READ_SIDES}
            return Array.from({{length: {round(seconds * 64)}}}, () => (advanceClock(1000 / 64), sides()));"""
        )


@pytest.fixture
def page(browser, page_file):
    """Paused on its first frame. Animation frames come only from advanceClock, so a busy machine changes nothing."""
    clock = """let now = 0, waiting = null;
        window.requestAnimationFrame = (callback) => { waiting = callback; };
        window.advanceClock = (milliseconds) => waiting((now += milliseconds));"""
    script = browser.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": f"{{{clock}}}"})
    browser.get(page_file.as_uri())
    browser.execute_cdp_cmd("Page.removeScriptToEvaluateOnNewDocument", script)
    browser.implicitly_wait(20)
    browser.find_element("xpath", "//button[text()='Pause']").click()
    browser.implicitly_wait(0)
    yield Page(browser)
    assert [entry for entry in browser.get_log("browser") if entry["level"] == "SEVERE"] == []


def test_names_with_markup_are_text(page):
    assert page["original-name"].text == ORIGINAL_NAME
    assert page["result-name"].text == RESULT_NAME
    assert page.browser.title == f"{ORIGINAL_NAME} · dain compare"
    assert page.browser.find_elements("css selector", "img, b") == []
    assert page.browser.execute_script("return performance.getEntriesByType('resource').length") == 0


def test_stepping_keeps_the_sides_in_step_and_wraps(page):
    for index, level in enumerate(RESULTS):
        assert page.sides() == [ORIGINALS[index // 2], level]
        assert page["status"].text.endswith(f"result frame {index + 1} of 8{' (new)' * (index % 2)}")
        page["forward"].click()
    assert page.sides() == [40, 45]
    page["back"].click()
    assert page.sides() == [160, 185]


def test_keys_and_the_position_slider(page):
    from selenium.webdriver import Keys

    page["position"].send_keys(Keys.END)
    assert page.sides() == [160, 185]
    page["position"].send_keys(Keys.LEFT, Keys.LEFT, Keys.LEFT, Keys.RIGHT)
    assert page.sides() == [120, 145]
    page["position"].send_keys(Keys.SPACE)
    assert page["play"].text == "Pause"


def test_the_wipe_follows_its_slider_and_a_drag(page):
    from selenium.webdriver import ActionChains, Keys

    page["wipe"].send_keys(Keys.HOME)
    assert page.sides() == [45, 45]
    stage = page["stage"]
    ActionChains(page.browser).drag_and_drop_by_offset(stage, round(0.45 * stage.size["width"]), 0).perform()
    assert page.sides() == [40, 40]
    assert float(page["wipe"].get_property("value")) == pytest.approx(95, abs=1)


@pytest.mark.parametrize(("speed", "frames_shown"), [("1", 12), ("0.25", 3)])
def test_playback_is_in_step_at_the_chosen_speed(page, speed, frames_shown):
    page.choose("speed", speed)
    shown = [sides for sides, _ in itertools.groupby(page.play(1.5))]
    expected = [[ORIGINALS[index % 8 // 2], RESULTS[index % 8]] for index in range(frames_shown)]
    assert shown == [pytest.approx(sides, abs=1) for sides in expected]


def test_flow_and_depth_views_come_with_their_keys(page):
    assert not page["flow-key"].is_displayed()
    for side, view in (("left", "flow"), ("right", "depth")):
        before = page.browser.execute_script("return document.getElementById('screen').toDataURL()")
        page.choose(side, view)
        assert page.browser.execute_script("return document.getElementById('screen').toDataURL()") != before
        assert page[f"{view}-key"].is_displayed()
    page["back"].click()
    assert page.sides() == [0x28, 0x28]  # The last frame has no motion, and shows the placeholder.
