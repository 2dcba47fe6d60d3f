"""The app as a user starts it, in a home folder of its own, and its page in a browser."""

import http.client
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

import av
import cv2
import numpy as np

ROOT = Path(__file__).parents[2]
PATIENCE_SECONDS = 60


def wait_for(condition, what="the condition"):
    """Returns the first true value."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


def pan(count, seed=0, size=(96, 64), grain=8):
    """One shot, moving left by two pixels a frame."""
    width, height = size
    cells = np.random.default_rng(seed).integers(
        0, 256, (height // grain, (width + 2 * count) // grain + 1, 3), np.uint8
    )
    picture = cv2.resize(cells, None, fx=grain, fy=grain, interpolation=cv2.INTER_CUBIC)
    return [np.ascontiguousarray(picture[:, 2 * index : 2 * index + width]) for index in range(count)]


def write_video(path, frames=None, rate=12, codec="libx264", pixel_format="yuv420p"):
    frames = pan(12) if frames is None else frames
    with av.open(f"file:{path}", "w") as container:
        stream = container.add_stream(codec, rate)
        context = stream.codec_context
        context.height, context.width, context.pix_fmt = *frames[0].shape[:2], pixel_format
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())
    return path


def read_video(path):
    with av.open(f"file:{path}") as container:
        return np.array([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])


class App:
    def __init__(self, home, command=(sys.executable, "-m", "dain", "app", "--no-browser"), environment=None):
        self.home, self.command, self.programs = home, command, home / ".programs"
        self.process = None
        self.programs.mkdir(parents=True, exist_ok=True)
        self.data, self.results = home / ".data", home / ("Movies" if sys.platform == "darwin" else "Videos") / "dain"
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}
        self.environment = inherited | {
            "HOME": str(home),
            "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache"),  # Compiled kernels.
            "DAIN_APP_DATA": str(self.data),
            "PATH": f"{self.programs}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": str(ROOT),
            **(environment or {}),
        }

    def add_program(self, name, script):
        (self.programs / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.programs / name).chmod(0o755)

    def start(self):
        self.process = subprocess.Popen(
            self.command, cwd=self.home, env=self.environment, stdout=subprocess.PIPE, text=True
        )
        self.address = self.process.stdout.readline().strip()
        parts = urlsplit(self.address)
        self.port, self.secret = parts.port, parts.query.removeprefix("token=")
        return self

    def stop(self):
        self.process.terminate()
        self.process.communicate(timeout=PATIENCE_SECONDS)
        return self.process.returncode

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def open(self, method, path, body=None, headers=None):
        """With the cookie, unless `headers` has another."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_SECONDS)
        cookie = {"Cookie": f"dain-{self.port}={self.secret}", "Connection": "close"}
        connection.request(method, path, body, cookie | (headers or {}))
        return connection.getresponse()

    def call(self, name, **body):
        with self.open("POST", f"/api/{name}", json.dumps(body)) as response:
            reply = json.load(response)
        assert response.status == 200, reply
        return reply

    def records(self, kind):
        with self.open("GET", "/api/changes") as response:
            data = next(line for line in response if line.startswith(b"data: "))
        return json.loads(data.removeprefix(b"data: "))[kind]["changed"]

    def add(self, *paths):
        return self.call("clips/add", paths=list(map(str, paths)))["ids"]

    def enqueue(self, *paths, format="", **options):
        options = {name.replace("_", "-"): value for name, value in options.items()}
        self.call("jobs/add", clips=self.add(*paths), preferences={"options": options, "format": format})

    def finished_jobs(self):
        wait_for(lambda: not any(job["state"] in ("waiting", "running") for job in self.records("jobs")), "the queue")
        return self.records("jobs")

    def clear(self):
        self.call("jobs/cancel", ids=[job["id"] for job in self.records("jobs")])
        self.call("jobs/remove", ids=[job["id"] for job in self.finished_jobs()])
        self.call("clips/remove", ids=[clip["id"] for clip in self.records("clips")])
        self.call("preferences")


class Page:
    def __init__(self, browser, app):
        self.browser, self.app = browser, app

    def open(self, view=""):
        self.browser.get("about:blank")
        self.browser.get(f"{self.app.address}#{view}")
        self["main > section:not([hidden])"]
        return self

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def __getitem__(self, selector):
        return wait_for(lambda: self.all(selector), selector)[0]

    def run(self, script, *arguments):
        return self.browser.execute_script(script, *arguments)

    def text(self, selector):
        """Of all that match and show."""
        script = "return [...document.querySelectorAll(arguments[0])].filter((node) => node.checkVisibility())"
        return "\n".join(self.run(f"{script}.map((node) => node.innerText)", selector)).replace("\xa0", " ")

    def shows(self, selector, text):
        try:
            wait_for(lambda: text in self.text(selector))
        except AssertionError:
            raise AssertionError(f"{selector} shows {self.text(selector)!r}, not {text!r}") from None

    def press(self, label, within="body"):
        """Clicks the button, link or choice whose text begins so."""
        script = """return [...document.querySelectorAll(`${arguments[1]} :is(button, a, label, summary)`)].find(
            (node) => node.checkVisibility() && !node.disabled && node.innerText.trim().startsWith(arguments[0]))"""
        node = wait_for(lambda: self.run(script, label, within), f"the button {label}")
        self.run("arguments[0].scrollIntoView({block: 'center'})", node)
        node.click()

    def type(self, selector, text):
        from selenium.webdriver import Keys

        self[selector].send_keys(Keys.CONTROL, "a")
        self[selector].send_keys(Keys.DELETE, text, Keys.ENTER)

    def drop(self, *paths):
        """As from a file manager."""
        data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
        for kind in ("dragEnter", "dragOver", "drop"):
            self.browser.execute_cdp_cmd("Input.dispatchDragEvent", {"type": kind, "x": 300, "y": 300, "data": data})

    def wait_for_preview(self):
        self["#well:has(#curtain[hidden]) #growing[hidden]"]
