"""LPIPS 0.1 on AlexNet (Zhang et al., 2018), for scoring only. Lower is better."""

from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional as F

from dain.errors import InputError, one_line
from dain.migrations import WEIGHTS
from dain.storage import check_size

from .data.clips import Frame
from .evaluation import to_tensor

_SHIFT, _SPREAD = (-0.030, -0.088, -0.188), (0.458, 0.448, 0.450)
# For each of AlexNet's convolutions: whether pooling comes first, its stride and its padding.
_LAYERS = [(False, 4, 2), (True, 1, 2), (True, 1, 1), (False, 1, 1), (False, 1, 1)]
_SMALLEST_SIDE = 31  # Those strides leave one pixel of it.


class Lpips:
    """The file holds convN.weight, convN.bias and linearN.weight, for N from 0 to 4."""

    def __init__(self, path: Path, device: torch.device) -> None:
        self._device = device
        if not path.is_file():
            raise InputError(f"{path}: {'not a file' if path.exists() else 'no such file'}")
        check_size(path, path.stat().st_size, WEIGHTS)
        try:
            self._weights = {name: each.to(device).float() for name, each in safetensors.torch.load_file(path).items()}
            self._distances(torch.zeros(2, 3, _SMALLEST_SIDE, _SMALLEST_SIDE, device=device))
        except (OSError, safetensors.SafetensorError, KeyError, RuntimeError) as error:
            cure = "docs/training.md says how to make that file"
            raise InputError(f"{path} does not hold the weights of LPIPS ({one_line(error)}); {cure}") from error

    def __call__(self, result: Frame, truth: Frame) -> tuple[float, Tensor]:
        """The score, and a map of it, (H,W)."""
        height, width = truth.shape[:2]
        if min(height, width) < _SMALLEST_SIDE:
            raise InputError(f"LPIPS needs at least {_SMALLEST_SIDE} pixels a side, and a frame is {width}x{height}")
        maps = self._distances(torch.cat([to_tensor(frame, self._device) for frame in (result, truth)]))
        spread = torch.cat([F.interpolate(each, (height, width), mode="bilinear") for each in maps]).sum(0)
        return sum(float(each.mean()) for each in maps), spread[0]

    def _distances(self, pair: Tensor) -> list[Tensor]:
        """A map for each layer."""
        x = (2 * pair - 1 - pair.new_tensor(_SHIFT).view(3, 1, 1)) / pair.new_tensor(_SPREAD).view(3, 1, 1)
        maps = []
        for index, (pools, stride, padding) in enumerate(_LAYERS):
            weight, bias = (self._weights[f"conv{index}.{part}"] for part in ("weight", "bias"))
            x = F.conv2d(F.max_pool2d(x, 3, 2) if pools else x, weight, bias, stride, padding).relu()
            ours, true = (x / (x.norm(dim=1, keepdim=True) + 1e-10)).split(1)
            maps.append(F.conv2d((ours - true).square(), self._weights[f"linear{index}.weight"]))
        return maps
