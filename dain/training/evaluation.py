"""Scores a model's middle frames against the true ones, on rounded 8-bit RGB."""

import math
import statistics
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch

from dain.models import Interpolator
from dain.training.data.clips import Frame, Triplet

from .losses.alignment import aligned

_CPU = torch.device("cpu")
_PERFECT_PSNR = 100.0  # Stands for infinity, which would swamp a mean.


class Scores(NamedTuple):
    psnr: float
    ssim: float
    ie: float
    sharpness: float
    aligned_psnr: float

    def __str__(self) -> str:
        return (
            f"PSNR {self.psnr:.2f} dB, SSIM {self.ssim:.4f}, IE {self.ie:.3f}, sharpness {self.sharpness:.3f}, "
            f"aligned {self.aligned_psnr:.2f} dB"
        )


def to_tensor(frame: Frame, device: torch.device) -> torch.Tensor:
    return torch.from_numpy(frame).to(device).permute(2, 0, 1)[None].contiguous().float() / 255


def to_frame(tensor: torch.Tensor) -> Frame:
    return (tensor[0].clamp(0, 1) * 255).round().byte().permute(1, 2, 0).contiguous().cpu().numpy()


@torch.no_grad()
def predict_middle(model: Interpolator, triplet: Triplet) -> Frame:
    device = next(model.parameters()).device
    return to_frame(model(to_tensor(triplet.first, device), to_tensor(triplet.last, device), triplet.t))


def psnr(result: Frame, truth: Frame) -> float:
    error = cv2.norm(result, truth, cv2.NORM_L2SQR) / result.size
    return 10 * math.log10(255**2 / error) if error else _PERFECT_PSNR


def aligned_psnr(result: Frame, truth: Frame, device: torch.device) -> float:
    """PSNR after a smooth warp onto the truth, so that a sharp frame is not charged for being a little off."""
    moved = to_frame(aligned(to_tensor(result, device), to_tensor(truth, device)))
    return max(psnr(moved, truth), psnr(result, truth))


def ssim(result: Frame, truth: Frame) -> float:
    """Wang et al.'s index with an 11x11 Gaussian window, averaged over the channels and the windows that fit."""
    margin = min(5, (min(truth.shape[:2]) - 1) // 2)

    def local_mean(image: np.ndarray) -> np.ndarray:
        blurred = cv2.GaussianBlur(image, (2 * margin + 1,) * 2, 1.5)
        return blurred[margin : len(blurred) - margin, margin : blurred.shape[1] - margin]

    # Centred, so that float32 keeps the variances of bright, flat areas.
    a, b = result.astype(np.float32) - 128, truth.astype(np.float32) - 128
    mean_a, mean_b = local_mean(a), local_mean(b)
    variances = local_mean(a * a + b * b) - mean_a**2 - mean_b**2
    covariance = local_mean(a * b) - mean_a * mean_b
    mean_a, mean_b = mean_a + 128, mean_b + 128
    c1, c2 = (0.01 * 255) ** 2, (0.03 * 255) ** 2
    luminance = (2 * mean_a * mean_b + c1) / (mean_a**2 + mean_b**2 + c1)
    return float((luminance * (2 * covariance + c2) / (variances + c2)).mean(dtype=np.float64))


def _detail(frame: Frame) -> float:
    return cv2.norm(cv2.Laplacian(frame, cv2.CV_16S), cv2.NORM_L1)


def score(result: Frame, triplet: Triplet, device: torch.device = _CPU) -> Scores:
    """IE is the mean absolute error. Sharpness is the result's mean absolute Laplacian over that of the inputs."""
    input_detail = (_detail(triplet.first) + _detail(triplet.last)) / 2
    return Scores(
        psnr(result, triplet.middle),
        ssim(result, triplet.middle),
        cv2.norm(result, triplet.middle, cv2.NORM_L1) / result.size,
        _detail(result) / input_detail if input_detail else 1.0,
        aligned_psnr(result, triplet.middle, device),
    )


def score_each(model: Interpolator, triplets: Iterable[Triplet]) -> list[tuple[str, Scores]]:
    device = next(model.parameters()).device
    device = device if device.type == "cuda" else _CPU  # Apple's GPU lacks the bicubic sampling that aligns frames.
    return [(triplet.name, score(predict_middle(model, triplet), triplet, device)) for triplet in triplets]


def mean_scores(scores: Sequence[Scores]) -> Scores:
    return Scores(*(statistics.fmean(column) for column in zip(*scores, strict=True)))
