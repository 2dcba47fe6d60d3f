import os

import cv2
import pytest
import torch

import dain

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@pytest.fixture(scope="session")
def real_pair(request):
    """real_pair(width, height) is two frames of the example, with a pan, a fade and a crosshair."""
    clip = cv2.VideoCapture(str(request.config.rootpath / "examples" / "bunny.mp4"))
    frames = [clip.read()[1][..., ::-1] for _ in range(16)][12::3]

    def pair(width, height):
        first, second = (
            torch.from_numpy(cv2.resize(frame, (width + 9, height))).permute(2, 0, 1)[None] / 255 for frame in frames
        )
        first, second = first[..., :width].contiguous(), 0.8 * second[..., 9:]
        for frame in (first, second):
            frame[..., height // 2, 4 : width // 2] = frame[..., 4 : height // 2, width // 2] = 1
        return first, second

    return pair


@pytest.fixture(scope="session")
def decibels():
    """Between a result and the frame of the shipped model on its kernels."""

    def between(result, first, second, t, name="fast"):
        expected = dain.load_model(name)(first, second, t)
        assert result.shape == expected.shape
        return -10 * float((torch.as_tensor(result) - expected).square().mean().log10())

    return between
