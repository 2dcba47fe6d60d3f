"""The splat in plain PyTorch, on checked float32 or float64 tensors. The kernels must match this."""

import torch
from torch import Tensor

from ..common.sampling import CORNERS, gather, land_inside, mix, scatter


def _confidence(own: Tensor, other: Tensor, flow: Tensor, lambda_e: float, clamp: bool) -> Tensor:
    height, width = flow.shape[2:]
    landing, still = land_inside(flow), land_inside(torch.zeros_like(flow))
    # In the last column x1 = x0, so nothing depends on alpha there. Likewise in the last row.
    landing = landing._replace(
        alpha=landing.alpha.where(landing.x0 < width - 1, 0), beta=landing.beta.where(landing.y0 < height - 1, 0)
    )
    patch = {(m, n): gather(other, landing.pixel(m, n)) for m in range(-1, 3) for n in range(-1, 3)}
    error = own.new_zeros(())
    for m in range(-1, 2):
        for n in range(-1, 2):
            matched = mix(landing, *[patch[m + down, n + right] for down, right in CORNERS])
            error = error + (gather(own, still.pixel(m, n)) - matched).abs()
    root = 1 - error.mean(1, keepdim=True) / (9 * lambda_e)
    return (root.relu() if clamp else root).square().where(landing.valid, 1e-4)


def _splat(image: Tensor, confidence: Tensor, flow: Tensor, sigma_d: float, clamp: bool) -> list[Tensor]:
    landing = land_inside(flow)
    payload = torch.cat([confidence * image, confidence, torch.ones_like(confidence)], dim=1).where(landing.valid, 0)
    sums = payload.new_zeros(payload.shape)
    for m in range(-1, 3):
        for n in range(-1, 3):
            root = 1 - ((landing.beta - m).square() + (landing.alpha - n).square()) / (2 * sigma_d * sigma_d)
            sums = scatter(sums, landing.pixel(m, n), payload * (root.relu() if clamp else root).square())
    return list(sums.split([image.shape[1], 1, 1], dim=1))


def adaptive_weight_interpolation(
    image1: Tensor,
    image2: Tensor,
    flow12: Tensor,
    flow21: Tensor,
    t: float,
    clamp: bool,
    training: bool,
    epsilon: float,
    lambda_e: float,
    sigma_d: float,
) -> Tensor:
    colours = total = image1.new_zeros(())
    for own, other, flow, time in ((image1, image2, flow12, t), (image2, image1, flow21, 1 - t)):
        p, q, r = _splat(own, _confidence(own, other, flow, lambda_e, clamp), time * flow, sigma_d, clamp)
        omega = 2 * (1 - time) * q / (r + epsilon)
        colours, total = colours + p / (q + epsilon) * omega, total + omega
    result = colours / (total + epsilon)
    return result if training else result.masked_fill(total <= 10 * epsilon, 0)
