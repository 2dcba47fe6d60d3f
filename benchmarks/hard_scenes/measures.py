"""Compares a new frame with the true one."""

import cv2
import numpy as np

from .layers import Cover, Mask
from .textures import Frame

PSNR, KEPT, SPECKS, HELD = "dB", "% kept", "specks", "% held"
LOWER_IS_BETTER = {SPECKS, HELD}

_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)
_PERFECT_PSNR = 60.0
_SOLID = 230  # of a cover's 255
_LEAST_CONTRAST = 48  # levels
_SPECK_LEVELS, _SPECK_AREA = 60, 3


def luma(frame: Frame) -> np.ndarray:
    return cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)


def psnr(new: Frame, truth: Frame, where: Mask) -> float:
    """Of luma."""
    error = cv2.norm(luma(new), luma(truth), cv2.NORM_L2SQR, where.view(np.uint8)) / np.count_nonzero(where)
    return min(float(10 * np.log10(255**2 / max(error, 1e-9))), _PERFECT_PSNR)


def relit_like(new: Frame, truth: Frame, curves: np.ndarray) -> Frame:
    """The truth under the tone curve that fits the new frame best, of those between the two given (2,256) curves."""
    channels = []
    for shown, true in zip(cv2.split(new), cv2.split(truth), strict=True):
        levels, results = true[::2, ::2].ravel(), shown[::2, ::2].ravel()
        counts = np.bincount(levels, minlength=256)
        used = np.flatnonzero(counts)
        fitted = np.interp(np.arange(256), used, np.bincount(levels, results)[used] / counts[used])
        channels.append(cv2.LUT(true, fitted.clip(curves.min(0), curves.max(0)).round().astype(np.uint8)))
    return cv2.merge(channels)


def count_specks(new: Frame, truth: Frame, where: Mask) -> int:
    """Patches that are far lighter or darker than anything within a pixel of them in the truth."""
    shown, true, around = luma(new), luma(truth), np.ones((3, 3), np.uint8)
    beyond = cv2.max(cv2.subtract(shown, cv2.dilate(true, around)), cv2.subtract(cv2.erode(true, around), shown))
    areas = cv2.connectedComponentsWithStats(((beyond > _SPECK_LEVELS) & where).view(np.uint8))[2][1:, cv2.CC_STAT_AREA]
    return int((areas >= _SPECK_AREA).sum())


def distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Between colours, in levels of luma. Compression takes the hue from small things even in the source frames."""
    return np.abs((first.astype(np.float32) - second) @ _LUMA_WEIGHTS)


def solid(cover: Cover) -> Mask:
    return cover >= _SOLID


def kept_pixels(new: np.ndarray, truth: np.ndarray, bare: np.ndarray) -> tuple[Mask, Mask]:
    """For an object's pixels: which are kept, and which can be told from the bare ground behind them at all.

    A pixel is kept if its error is under half of its contrast with that ground.
    """
    contrast = distance(truth, bare)
    is_visible = contrast >= _LEAST_CONTRAST
    return is_visible & (2 * distance(new, truth) < contrast), is_visible


def share_kept(new: Frame, truth: Frame, bare: Frame, cover: Cover) -> dict[str, float]:
    """Of the pixels that an object covers. An object that cannot be seen has no measure."""
    where = np.nonzero(solid(cover))
    kept, visible = kept_pixels(new[where], truth[where], bare[where])
    return {KEPT: 100 * kept.sum() / visible.sum()} if visible.any() else {}
