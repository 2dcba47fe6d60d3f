"""Linear light through the network, with no files."""

from fractions import Fraction

import cv2
import numpy as np
import pytest
import torch

from dain import load_model
from dain.media.picture import FULL_RANGE, LINEAR_TRANSFER, RGB_MATRIX, Layout, PictureFormat
from dain.notices import Notices
from dain.options import Settings
from dain.pipeline.colour.linear import planes_of
from dain.pipeline.device.placement import PlacedModel
from dain.pipeline.footage import Footage
from dain.pipeline.pipeline import Pipeline
from dain.timing.spans import SourceFrame
from dain.timing.timeline import plan_timeline
from tests.pipeline.doubles import texture


def highlight_pan(step):
    """Seven views, half of `step` pixels apart. With an odd step, the new ones lie between pixels, where edges ring."""
    scene = (cv2.resize(texture(160, 96), None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC) / 255) ** 2.2
    for x, y, radius in [(100, 50, 20), (180, 130, 10), (230, 70, 14)]:
        cv2.circle(scene, (x, y), radius, (12, 12, 12), -1)
    return [cv2.resize(scene[:, n * step : n * step + 288], (144, 96), interpolation=cv2.INTER_AREA) for n in range(7)]


def check_highlights(made, truths):
    for frame, truth in zip(np.float64(made), truths, strict=True):
        inside = cv2.erode(truth, np.ones((3, 3))) == 12
        assert np.abs(frame[inside] / 12 - 1).max() < 0.05
        assert frame.max() == pytest.approx(12, rel=0.05)
        assert frame.sum() == pytest.approx(truth.sum(), rel=0.05)
        assert frame.min() >= 0


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda:0", marks=pytest.mark.gpu)])
def test_highlights_survive_on_each_device_beside_a_nan(device):
    views, rate, zero = highlight_pan(3), Fraction(24), Fraction(0)
    sources = np.float32(views[::2]).transpose(0, 3, 1, 2).copy()
    sources[1, :, 80, 10] = np.nan
    frames = [SourceFrame(n / rate, (n + 1) / rate, list(planes)) for n, planes in enumerate(sources)]
    picture = PictureFormat(144, 96, Layout("rgb", 32), RGB_MATRIX, FULL_RANGE, transfer=LINEAR_TRANSFER)
    footage = Footage(picture, rate, zero, 4 / rate, lambda since: frames, planes_of(picture))
    placed = PlacedModel(load_model("fast", device), torch.device(device))
    pipeline = Pipeline(footage, plan_timeline(Settings(), rate, zero, zero), Settings(), placed, np.dstack, Notices())
    check_highlights([frame for _, frame in pipeline.frames()][1:6:2], views[1::2])
