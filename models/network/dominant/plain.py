"""The dominant shifts between two frames, by phase correlation.

Stairs, fences and lines of text match themselves at many places, so a cell alone cannot tell how they move. The whole
frame can: whitening its spectrum lets the parts that do not repeat decide.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from dain.models.layers import outside, smooth, warp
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

_MOST_SAMPLES = 1 << 17


def correlated_level(rows: int, columns: int) -> int:
    """The pyramid level whose thumbnail is correlated, for a frame of so many cells."""
    return int(rows * columns * THUMBNAIL_CELL**2 > _MOST_SAMPLES)


def transform_size(side: int) -> int:
    """The next size with no prime factor above 5, for which Fourier transforms are quick."""
    rest = side
    for factor in (2, 3, 5):
        while rest % factor == 0:
            rest //= factor
    return side if rest == 1 else transform_size(side + 1)


def dominant_shifts(first: list[Tensor], second: list[Tensor]) -> Tensor:
    """From each frame's grey thumbnails. Returns (B,SHIFTS,3): x and y in the finest cells, and the peak's height."""
    level = correlated_level(*(side // THUMBNAIL_CELL for side in first[0].shape[-2:]))
    height, width = (transform_size(side) for side in first[level].shape[-2:])
    spectra = torch.fft.rfft2(_tapered(torch.cat([first[level], second[level]], 1)), (height, width), norm="ortho")
    earlier, later = (spectra / (spectra.abs() + FAINTEST_DETAIL)).unbind(1)
    down, across = torch.fft.fftfreq(height, device=later.device), torch.fft.rfftfreq(width, device=later.device)
    spread = 2 * math.pi * PEAK_WIDTH**2
    blur = spread * torch.exp(-math.pi * spread * (down[:, None].square() + across.square()))
    surface = torch.fft.irfft2(later * earlier.conj() * blur, (height, width))
    return _peaks(surface, (1 << level) / THUMBNAIL_CELL)


def _tapered(pictures: Tensor) -> Tensor:
    """Their detail, fading towards the edges, which would otherwise match each other."""
    ramps = []
    for side in pictures.shape[-2:]:
        place = (torch.arange(side, device=pictures.device) + 0.5) / side
        ramp = (torch.minimum(place, 1 - place) / TAPER).clamp(max=1)
        ramps.append(ramp * ramp * (3 - 2 * ramp))
    return (pictures - smooth(pictures)) * ramps[0][:, None] * ramps[1]


def _peaks(surface: Tensor, cells_per_sample: float) -> Tensor:
    height, width = surface.shape[-2:]
    around = F.max_pool2d(F.pad(surface[:, None], (1, 1, 1, 1), mode="circular"), 3, 1)[:, 0]
    tops, places = torch.where(surface >= around, surface, 0).flatten(1).topk(SHIFTS)
    x, y = places % width, places // width

    def summit(place: Tensor, side: int, right: int, down: int) -> Tensor:
        """Of the parabola through a peak and its two neighbours. Places past the middle are negative shifts."""
        low, high = (
            surface.flatten(1).gather(1, (y + sign * down) % height * width + (x + sign * right) % width)
            for sign in (-1, 1)
        )
        return (place + side // 2) % side - side // 2 + (high - low) / (2 * (2 * tops - low - high) + 1e-9)

    across, down = cells_per_sample * summit(x, width, 1, 0), cells_per_sample * summit(y, height, 0, 1)
    # Rounding hides the last bits of the transforms, which differ between devices. With no peak, the shift is zero.
    shifts = (SHIFT_STEPS * torch.stack([across, down, tops], 2)).round() / SHIFT_STEPS
    return torch.where(tops[..., None] > LOWEST_PEAK, shifts, 0)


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
    detail = grey - _enlarged(_cell_means(grey))
    variance = _cell_means(detail.square()) + FLAT_VARIANCE

    def fit(candidate: Tensor) -> list[Tensor]:
        """The error, and the correlation, which a change of light leaves alone."""
        other = warp(grey.roll(len(grey) // 2, 0), _enlarged(THUMBNAIL_CELL * candidate))
        other_variance = _cell_means((other - _enlarged(_cell_means(other))).square()) + FLAT_VARIANCE
        correlation = _cell_means(detail * other) * (variance * other_variance).rsqrt()
        return [(_cell_means((grey - other).abs()) + 0.002).log() / 2 + 2, correlation]

    inputs = [variance.log() / 4 + 2, *fit(flow)]
    for shift, peak in zip(shift_flows(shifts, level).unbind(1), shifts[..., 2].repeat(2, 1).unbind(1), strict=True):
        shift = shift.expand_as(flow)
        distance = (4 * (shift - flow).square().sum(1, keepdim=True).sqrt()).log1p()
        inputs += [*fit(shift), outside(shift), distance, 2 * peak.sqrt().view(-1, 1, 1, 1).expand_as(distance)]
    return inputs


def _cell_means(samples: Tensor) -> Tensor:
    return F.avg_pool2d(samples, THUMBNAIL_CELL)


def _enlarged(cells: Tensor) -> Tensor:
    return F.interpolate(cells, scale_factor=THUMBNAIL_CELL)
