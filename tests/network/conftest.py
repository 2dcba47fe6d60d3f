import copy

import cv2
import numpy as np
import pytest
import torch

from dain.models import SIZES, Network


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return torch.device(request.param, 0) if request.param == "cuda" else torch.device("cpu")


@pytest.fixture
def cell_type(device):
    """What a stream keeps between blocks by default."""
    return torch.float16 if device.type == "cuda" else torch.float32


@pytest.fixture
def restless_network(request):
    """Random weights with large heads, so that every input of every block shows in the result."""
    torch.manual_seed(0)
    network = Network(SIZES["fast"].with_all_stages()).eval().requires_grad_(False)
    for name, parameter in network.named_parameters():
        if ".head." in name or name.endswith(".bias"):
            parameter += 0.04 * torch.randn_like(parameter)
    # On a CPU, some cells swap their flow and some keep it. In float16 a tie could fall either way, so none swaps.
    network.motion.search.gate.head.bias[:5] = -9 if request.node.get_closest_marker("gpu") else 0.15
    return network


@pytest.fixture(scope="session")
def picture(request):
    """picture(height, width) is a frame of the example clip at that size, rounded to 8 bits."""
    found, frame = cv2.VideoCapture(str(request.config.rootpath / "examples" / "bunny.mp4")).read()
    assert found

    def resized(height, width):
        rgb = cv2.resize(np.ascontiguousarray(frame[..., ::-1]), (width, height), interpolation=cv2.INTER_CUBIC)
        return torch.from_numpy(rgb).permute(2, 0, 1)[None].contiguous() / 255

    return resized


@pytest.fixture
def tensors():
    """Turns RGB arrays into (1,3,H,W) frames."""
    return lambda frames: [torch.from_numpy(frame).permute(2, 0, 1)[None].contiguous() / 255 for frame in frames]


@pytest.fixture
def plain_twin():
    """A copy of a model whose streams run none of the fused stages."""

    def twin(model):
        model = copy.deepcopy(model)
        model.encode = model.motion.encode
        assert model.stream().fused == ()
        return model

    return twin
