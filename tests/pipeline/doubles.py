"""Models whose results are known exactly, and pictures to feed them."""

import collections
import math
import os
import signal
import time
from pathlib import Path

import cv2
import numpy as np
import torch

from dain import Interpolator
from dain.models import FrameStream


class CrossFade(Interpolator):
    """Its result shows t, and any mixing of two shots. It counts its calls."""

    def __init__(self, seconds_per_frame=0.0):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.ones(()), requires_grad=False)
        self.calls = collections.Counter()
        self.seconds_per_frame = seconds_per_frame

    def encode(self, frame):
        self.calls["encode"] += 1
        return frame

    def estimate(self, first, second):
        self.calls["estimate"] += 1
        return first, second

    def render(self, motion, t):
        self.calls["render"] += 1
        time.sleep(self.seconds_per_frame)
        return torch.lerp(*motion, t) * self.gain

    def flow_and_depth(self, motion):
        return torch.zeros_like(motion[0][:, :2]), torch.ones_like(motion[0][:, :1])


class Curved(CrossFade):
    """Its stream puts a polynomial through each pixel's values in the window, so its result shows all of that."""

    has_curves, scales = True, (1.0, 0.5, 0.25)

    def __init__(self):
        super().__init__()
        self.opened, self.windows = [], []

    def stream(self, **options):
        self.opened.append(options)
        return PolynomialStream(self)


class PolynomialStream(FrameStream):
    def __init__(self, model):
        self.model, self.frames = model, collections.deque(maxlen=4)

    def push(self, frame):
        self.model.calls["push"] += 1
        self.frames.append(frame.clone())

    def render(self, t):
        return self.render_curved(t, None, None)

    def render_curved(self, t, before, after):
        self.model.windows.append((before, after))
        times = [*([-before] if before else []), 0, 1, *([1 + after] if after else [])]
        weights = [math.prod((t - other) / (time - other) for other in times if other != time) for time in times]
        return sum(weight * frame for weight, frame in zip(weights, list(self.frames)[-len(times) :], strict=True))


class DiesOnce(CrossFade):
    """Kills its own process in the middle of a segment, the first time that any process gets that far."""

    def __init__(self, marker):
        super().__init__()
        self.marker = Path(marker)

    def render(self, motion, t):
        if self.calls["render"] == 3 and not self.marker.exists():
            self.marker.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGTERM if os.name == "nt" else signal.SIGKILL)
        return super().render(motion, t)


def texture(width, height, seed=0):
    """A smooth uint8 RGB picture with detail at several scales."""
    rng = np.random.default_rng(seed)
    layers = [rng.normal(size=(height // cell + 2, width // cell + 2, 3)).astype(np.float32) for cell in (4, 9, 20)]
    total = sum(cv2.resize(layer, (width, height), interpolation=cv2.INTER_CUBIC) for layer in layers)
    return (128 + 26 * total).clip(16, 240).astype(np.uint8)


def pan(count, width=64, height=48, step=2, seed=0):
    """A shot whose picture moves left by `step` pixels a frame."""
    scene = texture(width + count * step, height, seed)
    return [scene[:, index * step : index * step + width].copy() for index in range(count)]


def psnr(first, second, peak=255):
    error = np.mean((np.asarray(first, float) - np.asarray(second, float)) ** 2)
    return 10 * np.log10(peak**2 / max(error, 1e-12))
