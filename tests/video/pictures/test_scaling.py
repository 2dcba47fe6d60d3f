"""Conversions between pixel formats."""

import numpy as np
import pytest

from dain.media import planes
from dain.media.picture import BT709, FULL_RANGE, JPEG_MATRIX, LIMITED_RANGE, RGB_MATRIX, PictureFormat


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        ("yuv420p", "rgb24"),
        ("yuva420p", "bgra"),
        ("yuv422p10le", "rgb48be"),
        ("yuv420p10le", "bgra"),
        ("yuv420p", "yuvj420p"),
    ],
)
def test_the_way_through_planar_rgb_gives_the_samples_of_the_direct_one(given, wanted, monkeypatch):
    source = PictureFormat(66, 34, planes.layout_of(given), BT709, LIMITED_RANGE)
    matrix = JPEG_MATRIX if wanted.startswith("yuvj") else RGB_MATRIX
    target = PictureFormat(66, 34, planes.layout_of(wanted), matrix, FULL_RANGE)
    frame, random = planes.empty_frame(source), np.random.default_rng(0)
    for plane in planes.plane_views(frame, source.layout):
        plane[:] = random.integers(0, source.layout.peak, plane.shape, endpoint=True)
    quick = planes.scaling(source, target, wanted)
    monkeypatch.setattr(planes, "_planar_stopover", lambda *_: None)
    direct = planes.scaling(source, target, wanted)
    first, second = (next(planes.FilterChain(frame, filters).process(frame)) for filters in (quick, direct))
    assert quick != direct and np.array_equal(first.to_ndarray(), second.to_ndarray())
