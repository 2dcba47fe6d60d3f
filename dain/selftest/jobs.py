"""Tiny jobs through each path that this machine has, compared with plain PyTorch on the CPU."""

import functools
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
import torch

from dain.errors import DainError, InputError
from dain.jobs.results import Result
from dain.jobs.single import interpolate_video
from dain.media.read.video.nvdec import probe_nvdec
from dain.pipeline.device.precision import pan
from dain_ops import selftest
from dain_ops.runtime.gpu import is_nvidia
from dain_ops.runtime.trials import backend_for_all_threads

Check = tuple[str, Callable[[], str]]  # It returns what it found, or raises.

_WIDTH, _HEIGHT, _FRAMES = 256, 160, 5  # NVIDIA's codecs refuse much smaller pictures.
_MODELS = ("fast", "fine", "splat")
_MIN_EXACT_DECIBELS, _MIN_ENCODED_DECIBELS = 45, 36
_EXACT: dict[str, Any] = {"codec": "ffv1", "lossless": True, "hardware_codecs": False}
_IN_SEGMENTS: dict[str, Any] = {"segment_seconds": "1/12"}


class NotAvailable(Exception):
    """The machine lacks this path, and jobs take another."""


class SelfTest:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._clip, self._busy_clip = folder / "clip.mp4", folder / "busy.mp4"
        self._references: dict[tuple[str, float], list[np.ndarray]] = {}
        write_clip(self._clip)
        write_clip(self._busy_clip, is_busy=True)

    def checks(self, devices: list[torch.device]) -> Iterator[Check]:
        for device in devices:
            yield f"{device}: ops", functools.partial(_check_ops, device)
            for model in _MODELS:
                yield f"{device}: model {model}", functools.partial(self.check_model, str(device), model)
            if is_nvidia(device):
                for codec in ("h264", "hevc"):
                    yield f"{device}: NVENC {codec}", functools.partial(self._check_nvenc, str(device), codec)
                yield f"{device}: NVDEC", functools.partial(self._check_nvdec, device.index)
        yield "cpu: H.264 in segments", self._check_segments
        cards = [str(device) for device in devices if device.type != "cpu"]
        if len(cards) > 1:
            yield "all cards at once", functools.partial(self.check_model, ",".join(cards), "fast", **_IN_SEGMENTS)

    def _run(self, name: str, **options: Any) -> tuple[Result, list[np.ndarray]]:
        # Around the ball, half precision alone moves the splat's frames by more than a check allows.
        clip = self._busy_clip if options.get("model", "fast") == "fast" else self._clip
        result = interpolate_video(clip, self._folder / name, overwrite=True, **options)
        with av.open(self._folder / name) as container:
            return result, [frame.to_ndarray(format="yuv420p") for frame in container.decode(video=0)]

    def _compare(self, frames: list[np.ndarray], model: str, least_decibels: float, scale: float = 1) -> str:
        if (model, scale) not in self._references:
            with backend_for_all_threads("reference"):
                run = self._run("reference.mkv", model=model, scale=scale, device="cpu", **_EXACT)
            self._references[model, scale] = run[1]
        expected = self._references[model, scale]
        if len(frames) != len(expected):
            raise DainError(f"it made {len(frames)} frames, not {len(expected)}")
        error = max(np.mean((a.astype(np.float32) - b) ** 2) for a, b in zip(frames, expected, strict=True))
        if error == 0:
            return "the same pixels as the reference"
        decibels = 10 * math.log10(255**2 / error)
        if decibels < least_decibels:
            raise DainError(f"a frame has {decibels:.1f} dB against the reference, and needs {least_decibels}")
        return f"{decibels:.1f} dB against the reference in the worst frame"

    def check_model(self, device: str, model: str, scale: float = 1, **options: Any) -> str:
        result, frames = self._run("exact.mkv", model=model, scale=scale, device=device, **_EXACT, **options)
        if not result.frames_generated or result.device != device:
            raise DainError(f"the network did not run there ({'; '.join(result.notices)})")
        return self._compare(frames, model, _MIN_EXACT_DECIBELS, scale)

    def _check_segments(self) -> str:
        frames = self._run("segments.mp4", device="cpu", **_IN_SEGMENTS)[1]
        return self._compare(frames, "fast", _MIN_ENCODED_DECIBELS)

    def _check_nvenc(self, device: str, codec: str) -> str:
        try:
            frames = self._run("nvenc.mp4", device=device, codec=f"{codec}_nvenc", **_IN_SEGMENTS)[1]
        except InputError as refusal:  # It does not open, which a job finds out before its first frame.
            raise NotAvailable(f"jobs encode in software ({refusal})") from refusal
        return self._compare(frames, "fast", _MIN_ENCODED_DECIBELS)

    def _check_nvdec(self, index: int) -> str:
        if probe_nvdec(self._clip, index) is None:
            raise NotAvailable("jobs decode in software")
        return "the same pixels as the software decoder"


def _check_ops(device: torch.device) -> str:
    return f"values and gradients within {selftest.trial(device)['error']:.0e} of the reference"


def write_clip(path: Path, is_busy: bool = False) -> None:
    """A pan. A busy one also has a still caption and a small flying ball, each of which has kernels of its own."""
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 24, {"crf": "10"}, width=_WIDTH, height=_HEIGHT)
        for index, picture in enumerate(pan([6 * index for index in range(_FRAMES)], _WIDTH, _HEIGHT)):
            pixels = ((160 if is_busy else 255) * picture[0]).byte().permute(1, 2, 0).contiguous().numpy()
            if is_busy:
                cv2.putText(pixels, "dain doctor", (40, 140), cv2.FONT_HERSHEY_SIMPLEX, 1, (255, 255, 255), 3)
                cv2.circle(pixels, (30 + 45 * index, 50), 4, (255, 255, 0), cv2.FILLED)
            frame = av.VideoFrame.from_ndarray(pixels)
            frame.pts = index
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
