"""LPIPS 0.1 on AlexNet (Zhang et al., 2018), for scoring only. Lower is better."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional as F

from dain.training.data.clips import Frame
from dain.training.evaluation import to_tensor

SHIFT, SPREAD = (-0.030, -0.088, -0.188), (0.458, 0.448, 0.450)
# For each of AlexNet's convolutions: whether pooling comes first, its stride and its padding.
LAYERS = [(False, 4, 2), (True, 1, 2), (True, 1, 1), (False, 1, 1), (False, 1, 1)]


class Lpips:
    """The file holds convN.weight, convN.bias and linearN.weight, for N from 0 to 4."""

    def __init__(self, path: Path, device: torch.device) -> None:
        self._device = device
        self._weights = {name: tensor.to(device).float() for name, tensor in load_file(path).items()}

    @torch.no_grad()
    def __call__(self, result: Frame, truth: Frame) -> tuple[float, Tensor]:
        """The score, and a map of it, (H,W)."""
        pair = torch.cat([to_tensor(frame, self._device) for frame in (result, truth)])
        x = (2 * pair - 1 - pair.new_tensor(SHIFT).view(3, 1, 1)) / pair.new_tensor(SPREAD).view(3, 1, 1)
        maps = []
        for index, (pools, stride, padding) in enumerate(LAYERS):
            weight, bias = (self._weights[f"conv{index}.{part}"] for part in ("weight", "bias"))
            x = F.conv2d(F.max_pool2d(x, 3, 2) if pools else x, weight, bias, stride, padding).relu()
            ours, true = (x / (x.norm(dim=1, keepdim=True) + 1e-10)).split(1)
            maps.append(F.conv2d((ours - true).square(), self._weights[f"linear{index}.weight"]))
        spread = sum(F.interpolate(each, truth.shape[:2], mode="bilinear") for each in maps)
        return float(sum(each.mean() for each in maps)), spread[0, 0]
