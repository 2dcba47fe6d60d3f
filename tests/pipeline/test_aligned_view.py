"""The view of aligned photos, which a GPU warps with other code than a CPU."""

import numpy as np
import pytest

from dain.pipeline.device.aligned_stream import _warp, _warp_on_device
from dain.pipeline.device.precision import pan


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_torch_warps_as_opencv_does_also_beyond_the_edges(device):
    (frame,), homography = pan([0], 96, 64), np.array([[1.05, 0.08, -9], [-0.06, 0.97, 7], [2e-4, -1e-4, 1]])
    found = _warp_on_device(frame.to(device), homography, (90, 70))[0].cpu().numpy()
    # OpenCV 4 rounds positions to a 32nd of a pixel.
    np.testing.assert_allclose(found, _warp(frame[0].numpy(), homography, (90, 70)), atol=0.005)
