"""What an AMD, Intel or Apple GPU must pass before its first use. dain_ops/runtime/trials.py runs it."""

import tempfile
import time
from pathlib import Path

import torch

from dain.loading import load_model
from dain.notices import Notices
from dain.pipeline.device.placement import CPU
from dain.pipeline.device.precision import choose_precision, pan
from dain_ops.runtime.trials import backend_for_all_threads

from .jobs import SelfTest

_WARM_UP_FRAMES, _TIMED_FRAMES = 3, 2


def trial(device: torch.device) -> dict[str, float]:
    """Raises unless small jobs give the CPU's frames. Then it times a frame on the device, and on the CPU."""
    with tempfile.TemporaryDirectory(prefix="dain-", ignore_cleanup_errors=True) as folder:
        jobs = SelfTest(Path(folder))
        jobs.check_model(str(device), "fast")
        jobs.check_model(str(device), "fast", scale=0.5)
        jobs.check_model(str(device), "splat")
    seconds = _seconds_a_frame(device)
    with backend_for_all_threads("auto"):
        return {"seconds": seconds, "cpu_seconds": _seconds_a_frame(CPU)}


def _seconds_a_frame(device: torch.device) -> float:
    """At 720p, with the copies to and from the device."""
    model, times = load_model("fast", device), []
    stream = model.stream(curves=True, precision=choose_precision(model, device, None, Notices(quiet=True)))
    for index, frame in enumerate(pan([6 * index for index in range(_WARM_UP_FRAMES + _TIMED_FRAMES)], 1280, 720)):
        start = time.perf_counter()
        stream.push(frame.to(device))
        if index >= 2:
            stream.render_curved(0.5, 1, None).cpu()
        times.append(time.perf_counter() - start)
    return min(times[_WARM_UP_FRAMES:])
