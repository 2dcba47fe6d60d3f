import contextlib
import os
import signal
import sys

import chromium
import pytest
import torch

from dain_ops.runtime import KernelError
from dain_ops.runtime.rtc import hiprtc, nvrtc

# GeForce GTX 10, GTX 16 and RTX 20, RTX 30, RTX 40, and RTX 50.
ARCHITECTURES = [61, 75, 86, 89, 120]
# Radeon RX 7900, of RDNA with 32 lanes, and Instinct MI200, of CDNA with 64.
AMD_ARCHITECTURES = ["gfx1100", "gfx90a:sramecc+:xnack-"]


def pytest_collection_modifyitems(items):
    # Long files first, so that no worker is left alone with one at the end. Each file's own order stays.
    with_slow_tests = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: item.path not in with_slow_tests)
    for item in items:
        if item.get_closest_marker("gpu") and not torch.cuda.is_available():
            item.add_marker(pytest.mark.skip(reason="needs a CUDA device"))
        if item.get_closest_marker("posix") and os.name == "nt":
            item.add_marker(pytest.mark.skip(reason="needs a POSIX system"))


@pytest.fixture(params=[*ARCHITECTURES, *AMD_ARCHITECTURES])
def architecture(request, monkeypatch):
    """A generation of cards, with a compiler in place that makes machine code for it. No one NVRTC knows them all."""
    if isinstance(request.param, str):
        with contextlib.suppress(KernelError):
            hiprtc.describe(request.param)
            return request.param
        (pytest.fail if os.environ.get("ROCM_PATH") else pytest.skip)("needs hipRTC in ROCM_PATH")
    for library in nvrtc.libraries():
        monkeypatch.setattr(nvrtc, "_nvrtc", lambda library=library: library)
        with contextlib.suppress(KernelError):
            if nvrtc.target_for(request.param) == f"sm_{request.param}":
                return request.param
    stop = pytest.fail if os.environ.get("CI") and sys.platform == "linux" else pytest.skip
    stop(f"needs an NVRTC that knows sm_{request.param}")


@pytest.fixture(scope="session")
def browser():
    if not chromium.is_installed():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium and chromedriver on the PATH")
    with chromium.start() as session:
        yield session


# A shell's background job ignores Ctrl-C, and so would the programs that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Tests never reach the model hub, nor its cache. Training then runs as it does offline.
os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": os.path.join(os.path.dirname(__file__), "no such folder")}
