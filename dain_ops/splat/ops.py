"""AdaptiveWeightInterpolation: a confidence-weighted forward splat of two frames."""

import torch
from torch import Tensor, nn

from ..checks import as_coordinates, check_flow, check_number, check_shape, check_tensors, same_dtype
from ..keywords import original_names
from ..launching import Arguments, empty_planes, pixels, scatter
from ..registration import KERNELS, Gradients, Op
from . import reference, tiles

_confidence = KERNELS.kernel("splat/splat.cpp", "splat_confidence")
_splat = KERNELS.kernel("splat/splat.cpp", "splat")
_blend = KERNELS.kernel("splat/splat.cpp", "splat_blend")
_blend_backward = KERNELS.kernel("splat/splat.cpp", "splat_blend_backward")
_splat_backward = KERNELS.kernel("splat/splat.cpp", "splat_backward")
_confidence_flow_backward = KERNELS.kernel("splat/splat.cpp", "splat_confidence_flow_backward")
_confidence_image_backward = KERNELS.kernel("splat/splat.cpp", "splat_confidence_image_backward")

_FOOTPRINT_PIXELS = 16


def _allocate(image1: Tensor, image2: Tensor, flow12: Tensor, *rest: object) -> list[Tensor]:
    """The result, and three buffers that each hold both directions.

    `roots` has the square root of each source pixel's confidence, and `sums` what the splat adds up (splat.cpp).
    `saved` has what the tiled backward pass needs of each match (splat_tiles.cu).
    """
    batch, channels, height, width = image1.shape
    planes = (flow12.new_empty((2, batch, count, height, width)) for count in (1, channels + 2))
    saved = flow12.new_empty((2 if tiles.may_apply(image1) else 0, 2, batch, height, width), dtype=torch.int64)
    return [empty_planes(image1, channels), *planes, saved]


def _forward(
    result: Tensor,
    roots: Tensor,
    sums: Tensor,
    saved: Tensor,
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
) -> None:
    extent, shape = pixels(result), result.shape[1:]
    both: Arguments = (image1, image2, flow12, flow21, t, 1 - t, lambda_e, sigma_d, len(result), *shape[1:])
    if tiled := tiles.applies(result):
        defines = tiles.tile_defines(shape[0], clamp)
        if not torch.are_deterministic_algorithms_enabled():
            tiles.splat(result, roots, saved, (sums, epsilon, training), both, defines)
            return
        # Deterministic mode may be off again by the backward pass, whose tiled kernels then need `saved`.
        tiles.confidence(result, roots, saved, both, defines)
    both_sums = sums.zero_().unbind()
    directions = ((image1, image2, flow12), (image2, image1, flow21))
    for direction, time, root, own_sums in zip(directions, (t, 1 - t), roots.unbind(), both_sums, strict=True):
        match: Arguments = (*direction, lambda_e, *shape)
        if not tiled:
            _confidence(result, extent, root, clamp, *match)
        scatter(_splat, result, own_sums, _FOOTPRINT_PIXELS, root, time, sigma_d, clamp, *match)
    _blend(result, extent, result, *both_sums, t, epsilon, training, *shape)


def _backward(
    needs: list[bool],
    grad: Tensor,
    image1: Tensor,
    image2: Tensor,
    flow12: Tensor,
    flow21: Tensor,
    roots: Tensor,
    sums: Tensor,
    saved: Tensor,
    t: float,
    clamp: bool,
    training: bool,
    epsilon: float,
    lambda_e: float,
    sigma_d: float,
) -> Gradients:
    extent, shape = pixels(grad), grad.shape[1:]
    if tiles.applies(grad) and not torch.are_deterministic_algorithms_enabled():
        both: Arguments = (image1, image2, flow12, flow21, t, 1 - t, lambda_e, sigma_d, len(grad), *shape[1:])
        defines = tiles.tile_defines(shape[0], clamp)
        gradients = tiles.splat_backward(needs, grad, roots, saved, (sums, epsilon, training), both, defines)
        return _with_image_dtype(gradients, grad)
    grad_sums = sums.new_empty(sums.shape)
    _blend_backward(grad, extent, *grad_sums.unbind(), grad, *sums.unbind(), t, epsilon, training, *shape)
    grad_images = [flow12.new_zeros(grad.shape) if needed else None for needed in needs[:2]]
    grad_flows: list[Tensor | None] = [None, None]
    grad_roots = empty_planes(flow12, 1)
    directions = ((image1, image2, flow12), (image2, image1, flow21))
    for side, (direction, time) in enumerate(zip(directions, (t, 1 - t), strict=True)):
        if not (any(needs[:2]) or needs[2 + side]):
            continue
        match: Arguments = (*direction, lambda_e, *shape)
        grad_flows[side] = empty_planes(flow12, 2)
        targets = (grad_roots, grad_flows[side], grad_images[side])
        _splat_backward(grad, extent, *targets, grad_sums[side], roots[side], time, sigma_d, clamp, *match)
        if needs[2 + side]:
            _confidence_flow_backward(grad, extent, grad_flows[side], grad_roots, *match)
        for owner, grad_image in enumerate(grad_images):
            if grad_image is not None:
                is_own = owner == side
                scatter(_confidence_image_backward, grad, grad_image, _FOOTPRINT_PIXELS, is_own, grad_roots, *match)
    return _with_image_dtype([*grad_images, *grad_flows], grad)


def _with_image_dtype(gradients: Gradients, image: Tensor) -> Gradients:
    return [*(None if gradient is None else gradient.to(image.dtype) for gradient in gradients[:2]), *gradients[2:]]


_adaptive_weight_interpolation = Op(
    "adaptive_weight_interpolation",
    ("image1", "image2", "flow12", "flow21"),
    "float t, bool clamp, bool training, float epsilon, float lambda_e, float sigma_d",
    reference=reference.adaptive_weight_interpolation,
    allocate=_allocate,
    forward=_forward,
    backward=_backward,
    extras=3,
)


def adaptive_weight_interpolation(
    image1: Tensor,
    image2: Tensor,
    flow12: Tensor,
    flow21: Tensor,
    *,
    t: float = 0.5,
    clamp: bool = False,
    training: bool = False,
    threshhold: float = 1e-6,
    lambda_e: float = 30 / 255,
    sigma_d: float = 1.5,
) -> Tensor:
    """The frame at time `t` between `image1` and `image2` (B,C,H,W), splatted along their flows (B,2,H,W).

    Flow is in pixels: channel 0 points right, and channel 1 down. Each pixel spreads over 4 x 4 targets, with a
    falloff of width `sigma_d` and a confidence that reaches 0 where its flow leaves a mean error of `lambda_e`.
    Both are squares, and grow again past their zero unless `clamp` is set. `threshhold` (the original's spelling)
    guards each division. Unless `training` is set, a pixel that gets almost no weight is exactly 0. All four inputs
    get gradients.
    """
    check_tensors(image1=image1, image2=image2, flow12=flow12, flow21=flow21)
    check_shape("image2", image2, image1.shape)
    check_flow("flow12", flow12, image1)
    check_flow("flow21", flow21, image1)
    check_number("t", t)
    if not 0 <= t <= 1:
        raise ValueError(f"t must be between 0 and 1, not {t}")
    for name, value in (("threshhold", threshhold), ("lambda_e", lambda_e), ("sigma_d", sigma_d)):
        check_number(name, value)
        if not value > 0:
            raise ValueError(f"{name} must be positive, not {value}")
    image1, image2 = same_dtype(image1=image1, image2=image2)
    flows = as_coordinates("flow12", flow12, image1), as_coordinates("flow21", flow21, image1)
    options = float(t), bool(clamp), bool(training), float(threshhold), float(lambda_e), float(sigma_d)
    return _adaptive_weight_interpolation(image1, image2, *flows, *options)


class AdaptiveWeightInterpolationModule(nn.Module):
    """See `adaptive_weight_interpolation`. `lambda_v` and `tao_r` have no effect, as in the original."""

    def __init__(
        self,
        training: bool = False,
        threshhold: float = 1e-6,
        lambda_e: float = 30 / 255,
        lambda_v: float = 1.0,
        Nw: float = 3.0,
        sigma_d: float = 1.5,
        tao_r: float = 0.05,
        Prowindow: int = 2,
        *,
        t: float = 0.5,
        clamp: bool = False,
    ) -> None:
        super().__init__()
        if Nw != 3:
            raise ValueError(f"Nw must be 3, not {Nw}")
        if Prowindow != 2:
            raise ValueError(f"Prowindow must be 2, not {Prowindow}")
        self.training = training
        self.threshhold, self.lambda_e, self.sigma_d = threshhold, lambda_e, sigma_d
        self.lambda_v, self.Nw, self.tao_r, self.Prowindow = lambda_v, Nw, tao_r, Prowindow
        self.t, self.clamp = t, clamp

    @original_names(input1="image1", input2="image2", input3="flow12", input4="flow21")
    def forward(
        self,
        image1: Tensor,
        image2: Tensor,
        flow12: Tensor,
        flow21: Tensor,
        *,
        t: float | None = None,
        clamp: bool | None = None,
    ) -> Tensor:
        """`t` and `clamp` override the constructor's for this call."""
        return adaptive_weight_interpolation(
            image1,
            image2,
            flow12,
            flow21,
            t=self.t if t is None else t,
            clamp=self.clamp if clamp is None else clamp,
            training=self.training,
            threshhold=self.threshhold,
            lambda_e=self.lambda_e,
            sigma_d=self.sigma_d,
        )
