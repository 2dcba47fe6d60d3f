"""The dominant shifts between two frames, by phase correlation.

Stairs, fences and lines of text match themselves at many places, so a cell alone cannot tell how they move. The whole
frame can: whitening its spectrum lets the parts that do not repeat decide.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from dain.models.layers import length, norm, opposite, outside, smooth, warp
from dain.models.network.layout import (
    FAINTEST_DETAIL,
    FLAT_VARIANCE,
    LOWEST_PEAK,
    PEAK_WIDTH,
    SHIFT_PRIOR,
    SHIFT_STEPS,
    SHIFTS,
    SLOWEST_HELPED_SHIFT,
    STRONG_PEAK,
    TAPER,
    THUMBNAIL_CELL,
    WEAK_PEAK,
)
from dain.models.tracing import constant, either, first_at_least, without_autocast

_MOST_SAMPLES = 1 << 17
# The sizes with no prime factor above 5, for which Fourier transforms are quick.
_QUICK_SIZES = sorted(n for a in range(28) for b in range(18) for c in range(12) if (n := 2**a * 3**b * 5**c) <= 2**27)


def correlated_level(rows: int, columns: int) -> int:
    """The pyramid level whose thumbnail is correlated, for a frame of so many cells."""
    return (rows * columns * THUMBNAIL_CELL**2 > _MOST_SAMPLES) * 1


def transform_size(side: int) -> int:
    return first_at_least(side, _QUICK_SIZES)


def dominant_shifts(first: list[Tensor], second: list[Tensor]) -> Tensor:
    """From each frame's grey thumbnails. Returns (B,SHIFTS,3): x and y in the finest cells, and the peak's height."""
    level = correlated_level(*(side // THUMBNAIL_CELL for side in first[0].shape[-2:]))
    pictures = _tapered(either(level, *(torch.cat(pair, 1) for pair in zip(first, second, strict=True))))
    rows, columns = pictures.shape[-2:]
    height, width = transform_size(rows), transform_size(columns)
    transforms = _fourier_matrix(pictures, width), _fourier_matrix(pictures, height)
    spectra = _transformed(F.pad(pictures[:, :, :, None], (0, width - columns, 0, 1, 0, height - rows)), *transforms)
    earlier, later = (spectra / (norm(spectra, 2, 3) + FAINTEST_DETAIL)).unbind(1)
    (a, b), (c, d) = earlier.unbind(2), later.unbind(2)
    # The transform of the cross power's conjugate is its inverse transform, which is real.
    conjugate = torch.stack([a * c + b * d, b * c - a * d], 2)
    blurred = conjugate * _blur(pictures, height)[:, None, None] * _blur(pictures, width)
    return _peaks(_transformed(blurred, *transforms)[:, None, :, 0], (1 + level) / THUMBNAIL_CELL)


def _fourier_matrix(like: Tensor, side: int) -> Tensor:
    """It takes a row's real parts and then its imaginary ones. Few runtimes have an FFT, and these sizes need none."""
    steps = torch.arange(side, device=like.device, dtype=torch.float32)
    angles = (steps[:, None] * steps).remainder(side) * (2 * math.pi / side)
    cosines, sines = angles.cos(), angles.sin()
    return torch.cat([torch.cat([cosines, -sines], 1), torch.cat([sines, cosines], 1)]) / side**0.5


def _transformed(pictures: Tensor, along_x: Tensor, along_y: Tensor) -> Tensor:
    """The Fourier transform of (...,H,2,W), where the 2 are the real and imaginary parts."""
    with without_autocast(pictures):
        for matrix in (along_x, along_y):
            pictures = (pictures.flatten(-2) @ matrix).reshape_as(pictures).transpose(-3, -1)
    return pictures


def _tapered(pictures: Tensor) -> Tensor:
    """Their detail, fading towards the edges, which would otherwise match each other."""
    height, width = pictures.shape[-2:]
    return (pictures - smooth(pictures)) * _taper(pictures, height)[:, None] * _taper(pictures, width)


@constant
def _taper(device: torch.device, side: int) -> Tensor:
    place = (torch.arange(side, device=device, dtype=torch.float32) + 0.5) / side
    ramp = (torch.minimum(place, 1 - place) / TAPER).clamp(max=1)
    return ramp * ramp * (3 - 2 * ramp)


def _signed_places(device: torch.device, side: int) -> Tensor:
    """Places past the middle are negative frequencies, or negative shifts."""
    places = torch.arange(side, device=device, dtype=torch.float32)
    return torch.where(2 * places < side, places, places - side)


@constant
def _blur(device: torch.device, side: int) -> Tensor:
    """A Gaussian's spectrum along one axis, for a peak of height 1."""
    spread = 2 * math.pi * PEAK_WIDTH**2
    return (spread / side) ** 0.5 * torch.exp(-math.pi * spread * (_signed_places(device, side) / side).square())


def _peaks(surface: Tensor, cells_per_sample: float) -> Tensor:
    """Of a (B,1,H,W) surface that wraps round."""
    height, width = surface.shape[-2:]
    padded = F.pad(surface, (1, 1, 1, 1), mode="circular")
    tops, places = torch.where(surface >= F.max_pool2d(padded, 3, 1), surface, 0).flatten(2).topk(SHIFTS)

    def summit(place: Tensor, low: Tensor, high: Tensor) -> Tensor:
        """Of the parabola through a peak and its two neighbours."""
        summits = place + (high - low) / (2 * (2 * surface - low - high) + 1e-9)
        return cells_per_sample * summits.flatten(2).gather(2, places)

    across = summit(_signed_places(surface.device, width), padded[..., 1:-1, :-2], padded[..., 1:-1, 2:])
    down = summit(_signed_places(surface.device, height)[:, None], padded[..., :-2, 1:-1], padded[..., 2:, 1:-1])
    # Rounding hides the last bits of the transforms, which differ between devices. With no peak, the shift is zero.
    shifts = (SHIFT_STEPS * torch.cat([across, down, tops], 1)).round() / SHIFT_STEPS
    return torch.where(tops > LOWEST_PEAK, shifts, 0).transpose(1, 2)


def shift_flows(shifts: Tensor, level: int) -> Tensor:
    """Both directions' flows in a level's cells, (2B,SHIFTS,2,1,1)."""
    return torch.cat([shifts[..., :2], -shifts[..., :2]])[..., None, None] / (1 << level)


def shift_priors(shifts: Tensor) -> Tensor:
    """What each shift's gate gains or loses by the height of its peak, (2B,SHIFTS,1,1)."""
    strength = ((shifts[..., 2] - WEAK_PEAK) / (STRONG_PEAK - WEAK_PEAK)).clamp(0, 1)
    strength = strength * (shifts[..., :2].abs().amax(2) > SLOWEST_HELPED_SHIFT)
    return SHIFT_PRIOR * (2 * strength - 1).repeat(2, 1)[..., None, None]


def shift_inputs(grey: Tensor, flow: Tensor, shifts: Tensor, level: int) -> list[Tensor]:
    """What the gate needs to choose between a cell's `flow` and the shifts. The batches hold both directions."""
    shifted = shift_flows(shifts, level).expand(-1, -1, *flow.shape[1:])
    candidates = torch.cat([flow[:, None], shifted], 1).flatten(0, 1)
    others = opposite(grey).expand(-1, 1 + SHIFTS, -1, -1)
    others = warp(others.flatten(0, 1)[:, None], _enlarged(THUMBNAIL_CELL * candidates)).reshape_as(others)
    (detail, variance), (_, other_variances) = _detail(grey), _detail(others)
    errors = (_cell_means((grey - others).abs()) + 0.002).log() / 2 + 2
    # A change of light leaves these alone.
    correlations = _cell_means(detail * others) * (variance * other_variances).rsqrt()

    distances = (4 * length((shifted - flow[:, None]).flatten(0, 1))).log1p().reshape_as(shifted[:, :, 0])
    lost = outside(shifted.flatten(0, 1)).reshape_as(distances)
    peaks = 2 * shifts[..., 2, None, None].sqrt().repeat(2, 1, 1, 1).expand_as(distances)
    of_shifts = torch.stack([errors[:, 1:], correlations[:, 1:], lost, distances, peaks], 2).flatten(1, 2)
    return [variance.log() / 4 + 2, errors[:, :1], correlations[:, :1], of_shifts]


def _detail(samples: Tensor) -> tuple[Tensor, Tensor]:
    """What is left without each cell's mean, and its variance."""
    detail = samples - _enlarged(_cell_means(samples))
    return detail, _cell_means(detail * detail) + FLAT_VARIANCE


def _cell_means(samples: Tensor) -> Tensor:
    return F.avg_pool2d(samples, THUMBNAIL_CELL)


def _enlarged(cells: Tensor) -> Tensor:
    return F.interpolate(cells, scale_factor=THUMBNAIL_CELL)
