"""One small frame from the network, against the truth. It needs no video library."""

import torch
from torch import Tensor

from dain.loading import load_model


def pan(shifts: list[int], width: int, height: int) -> list[Tensor]:
    """Views of one smooth pattern, each so many pixels further right. A plain blend misses the middle one by far."""
    cells = (1, 3, height // 8, (width + max(shifts)) // 8 + 1)
    pattern = torch.rand(cells, generator=torch.Generator().manual_seed(0))
    picture = torch.nn.functional.interpolate(pattern, scale_factor=8, mode="bicubic").clamp(0, 1)
    return [picture[..., shift : shift + width].contiguous() for shift in shifts]


def trial_error(device: torch.device) -> float:
    first, middle, last = (picture.to(device) for picture in pan([0, 5, 10], 128, 128))
    stream = load_model("fast", device).stream()
    stream.push(first)
    stream.push(last)
    return float((stream.render(0.5) - middle)[..., 16:-16].abs().mean())
