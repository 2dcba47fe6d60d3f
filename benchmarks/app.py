"""Times the app in headless Chromium, on Linux. It needs the `test` extra.

python -m benchmarks.app CLIP [start] [preview] [large] [many]
python -m benchmarks.app examples/bunny.mp4 picture    # writes docs/app.webp
"""

import argparse
import contextlib
import io
import os
import re
import shutil
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from PIL import Image

from tests import chromium
from tests.app import app_harness
from tests.app.app_harness import App, Page, pan, wait_for, write_video

_ROUND_TRIP = """const start = performance.now();
    return fetch("/api/setup", {method: "POST", body: "{}"}).then((reply) => reply.json())
        .then(() => new Promise(requestAnimationFrame)).then(() => performance.now() - start)"""


def report(what: str, figure: str) -> None:
    print(f"{what}: {figure} (load {os.getloadavg()[0]:.1f})", flush=True)


@contextlib.contextmanager
def timed(what: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    report(what, f"{time.perf_counter() - started:.2f} s")


def report_response(page: Page, what: str) -> None:
    times = [page.run(_ROUND_TRIP) for _ in range(50)]
    report(f"a request and a redraw, {what}", f"median {statistics.median(times):.0f} ms, worst {max(times):.0f} ms")


def report_memory(page: Page, what: str) -> None:
    server = page.app.process.pid
    workers = Path(f"/proc/{server}/task/{server}/children").read_text().split()
    statuses = [Path(f"/proc/{pid}/status").read_text() for pid in (server, *workers)]
    sizes = [int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) // 1000 for status in statuses]
    heap = page.browser.execute_cdp_cmd("Runtime.getHeapUsage", {})["usedSize"] / 1e6
    report(f"memory, {what}", f"server {sizes[0]} MB, workers {sizes[1:]} MB, the page's scripts {heap:.0f} MB")


def start(page: Page, clip: Path) -> None:
    for _ in range(3):
        page.browser.get("about:blank")
        page.app.stop()
        with timed("from the command to a page that can be used"):
            page.app.start()
            page.open()
    page.app.stop()
    with timed("from the command to the first new frame of a clip that is added at once"):
        page.app.start().add(clip)
        page.open()
        wait_for_a_new_frame(page)


def wait_for_a_new_frame(page: Page) -> None:
    wait_for(lambda: re.search(r"result frame \d+ of (?!1\b)", page.text("#preview:not(.waiting) #status")))


def preview(page: Page, clip: Path) -> None:
    with timed("from adding the clip to its first new frame"):
        page.app.add(clip)
        wait_for_a_new_frame(page)
    page.shows("#estimate", "computer")
    report("the estimate", page.text("#estimate"))
    with timed("the job"):
        page.press("Start")
        page[".job.running progress[value]"]
        report_response(page, "while a job runs")
        page[".job.done"]
    page.app.enqueue(clip, factor="8")
    page[".job.running progress[value]"]
    with timed("the first new frame of a preview, while a job runs"):
        page.press("Clips")
        wait_for_a_new_frame(page)


def large(page: Page, _: Path) -> None:
    """Raw 1080p video. The file is sparse, so it is read as quickly as from memory."""
    frame_bytes, path = 1920 * 1080 * 3 // 2, page.app.home / "large.y4m"
    with path.open("wb") as file:
        file.write(b"YUV4MPEG2 W1920 H1080 F24:1 Ip A1:1 C420\n")
        while file.tell() < 10e9:
            file.write(b"FRAME\n")
            file.seek(frame_bytes, os.SEEK_CUR)
        file.truncate()
    report_memory(page, "before")
    with timed("from adding 10 GB to its first new frame"):
        page.app.add(path)
        with timed("from adding it to its facts"):
            page.shows("#clip-facts", "1920")
        report_response(page, "while it is read")
        wait_for_a_new_frame(page)
    page.wait_for_preview()
    with timed("from a click on its timeline to the first new frame"):
        page["#track"].click()
        page["#preview.waiting"]
        wait_for_a_new_frame(page)
    page.shows("#cut-status", "uts")
    report_memory(page, "with 10 GB open")
    page.app.clear()
    page["#welcome:not([hidden])"]
    with timed("copying the 10 GB, when it is dropped"):
        page.drop(path)
        page["#editor:not([hidden])"]
    report_memory(page, "after the copy")


def many(page: Page, _: Path) -> None:
    (folder := page.app.home / "clips").mkdir()
    write_video(folder / "0.mp4", pan(4))
    for number in range(1, 1000):
        shutil.copy(folder / "0.mp4", folder / f"{number}.mp4")
    page.press("Choose files")
    page["#places button"]
    with timed("listing a folder of 1,000 clips"):
        page.press("clips", "#entries")
        page["#entries li:nth-child(1000)"]
    with timed("opening them all, up to the first one's preview"):
        page.press("Open the whole folder")
        wait_for_a_new_frame(page)
    report_response(page, "with 1,000 clips")
    with timed("queueing 200 of them"):
        page.app.call("jobs/add", clips=[clip["id"] for clip in page.app.records("clips")[:200]])
        page.press("Queue")
        page[".job:nth-child(200)"]
    for done in (45, 95, 195):  # The worker is replaced after every 50.
        page[f".job.done:nth-child({done})"]
        report_memory(page, f"after {done} jobs")
        report_response(page, f"after {done} jobs")


def picture(page: Page, clip: Path) -> None:
    screen = {"width": 1280, "height": 870, "deviceScaleFactor": 1.5, "mobile": False}
    page.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    page.browser.execute_cdp_cmd("Emulation.setScrollbarsHidden", {"hidden": True})
    page.press("Try the example")
    page.press("60")
    page.shows("#cut-status", "One shot")
    page.shows("#estimate", "computer")
    page.press("Pause")
    page.run("const bar = document.getElementById('position'); bar.value = 104; bar.dispatchEvent(new Event('input'))")
    page.run("scrollTo(0, 0)")
    Image.open(io.BytesIO(page.browser.get_screenshot_as_png())).save("docs/app.webp", quality=84, method=6)


def main() -> None:
    parts = {part.__name__: part for part in (start, preview, large, many, picture)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clip", type=Path)
    parser.add_argument("parts", nargs="*", default=["start", "preview", "large", "many"], help=", ".join(parts))
    arguments = parser.parse_args()
    app_harness.PATIENCE_SECONDS = 600
    with chromium.start() as browser:
        for name in arguments.parts:
            with tempfile.TemporaryDirectory() as home, App(Path(home)) as app:
                page = Page(browser, app).open()
                page.shows("#device", "Running on")
                parts[name](page, Path(shutil.copy(arguments.clip, home)))


if __name__ == "__main__":
    main()
