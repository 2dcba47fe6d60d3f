import os
import shutil

import av
import numpy as np
import pytest

_CHROMIUM_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--window-size=1100,900",
]


@pytest.fixture(scope="session")
def write_clip():
    def write(path, frames, rate, rotation=0):
        """Grey levels make flat frames, whose brightness then tells which one is on the screen."""
        frames = [np.full((48, 64, 3), frame, np.uint8) if np.isscalar(frame) else frame for frame in frames]
        with av.open(f"file:{path}", "w") as container:
            stream = container.add_stream("libx264rgb", rate, options={"qp": "0", "preset": "ultrafast"})
            stream.height, stream.width, stream.pix_fmt = *frames[0].shape[:2], "rgb24"
            if rotation:
                stream.set_display_rotation(rotation)
            for frame in frames:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
            container.mux(stream.encode())
        return path

    return write


@pytest.fixture(scope="session")
def browser():
    binary, driver = shutil.which("chromium") or shutil.which("chromium-browser"), shutil.which("chromedriver")
    if not (binary and driver):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium and chromedriver on the PATH")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = binary
    for flag in _CHROMIUM_FLAGS:
        options.add_argument(flag)
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # Chromium will not start as root with its sandbox on.
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as session:
        yield session
