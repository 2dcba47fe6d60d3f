"""The convolution block and the small tensor helpers that every stage uses."""

import operator
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dain.models.tracing import autocast_type, constant, is_traced, wants_gradients


class ResidualPair(nn.Module):
    """Each ReLU follows a convolution or a sum, which cuDNN and oneDNN can fuse into one kernel."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = convolution(width, width, 3)
        self.second = convolution(width, width, 3, gain=0.25)

    def forward(self, x: Tensor, region: Tensor | None = None) -> Tensor:
        between = F.relu(self.first(x))
        return F.relu(x + self.second(between if region is None else between * region))


class Block(nn.Module):
    """A stem, residual pairs and an optional linear head. A stride of 2 halves the size at the stem."""

    def __init__(
        self, inputs: int, width: int, pairs: int, outputs: int | None, stride: int = 1, head_gain: float = 0.02
    ) -> None:
        super().__init__()
        self.stem = convolution(inputs, width, 1 if stride == 1 else 3, stride=stride)
        self.pairs = nn.Sequential(*(ResidualPair(width) for _ in range(pairs)))
        self.head = None if outputs is None else convolution(width, outputs, 1, gain=head_gain)

    def forward(self, *parts: Tensor, region: Tensor | None = None) -> Tensor:
        """Where `region` is 0, each layer sees padding, as it does outside the picture."""
        dtype = autocast_type(parts[0]) or self.stem.weight.dtype
        x = (torch.cat(parts, 1) if parts[1:] else parts[0]).to(dtype, memory_format=torch.channels_last)
        x = F.relu(self.stem(x))
        if region is None:
            x = self.pairs(x)
        else:
            region = region.to(dtype)
            for pair in self.pairs:
                x = pair(x * region, region)
        return x if self.head is None else self.head(x)


class Stage(nn.Module):
    """A part of a network that has a fused form. That form computes only the layers that the constructor built."""

    def remember_layers(self, stock_type: type) -> None:
        """Call it at the end of `stock_type`'s constructor."""
        self._built = stock_type, _describe(_modules(self))

    def is_as_built(self) -> bool:
        """Each call of a model asks, so this takes no slow way through nn.Module."""
        modules = _modules(self)
        has_hooks = any(each._forward_hooks or each._forward_pre_hooks or "forward" in vars(each) for each in modules)
        return not has_hooks and self._built == (type(self), _describe(modules))


_GEOMETRY = operator.attrgetter("stride", "padding", "dilation", "groups", "padding_mode")


def _modules(root: nn.Module) -> list[nn.Module]:
    found = [root]
    for module in found:
        found += [each for each in module._modules.values() if each is not None]
    return found


def _weights(modules: list[nn.Module]) -> list[Tensor]:
    return [each for module in modules for each in module._parameters.values() if each is not None]


def weights_of(model: nn.Module) -> list[Tensor]:
    """Its parameters, in a fifth of the time that torch takes to list them."""
    return _weights(_modules(model))


def _describe(modules: list[nn.Module]) -> tuple[list[object], ...]:
    return (
        [type(each) for each in modules[1:]],
        [tuple(each._modules) for each in modules],
        [_GEOMETRY(each) for each in modules if type(each) is nn.Conv2d],
        [each.shape for each in _weights(modules)],
    )


def convolution(inputs: int, outputs: int, size: int, stride: int = 1, gain: float = 1.0) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, size, stride, size // 2)
    nn.init.normal_(layer.weight, std=gain * (2 / (inputs * size * size)) ** 0.5)
    assert layer.bias is not None
    nn.init.zeros_(layer.bias)
    return layer


def pad_to_multiple(image: Tensor, multiple: int) -> Tensor:
    height, width = image.shape[-2:]
    if not torch.jit.is_tracing() and height % multiple == 0 and width % multiple == 0:
        return image
    return F.pad(image, (0, -width % multiple, 0, -height % multiple), mode="replicate")


def with_border(field: Tensor) -> Tensor:
    """One more cell all round, which repeats the edge."""
    if not torch.compiler.is_compiling():
        return F.pad(field, (1, 1, 1, 1), mode="replicate")
    # The compiler of torch 2.13 fails on such a pad of a reshaped tensor.
    wider = torch.cat([field[..., :1], field, field[..., -1:]], 3)
    return torch.cat([wider[:, :, :1], wider, wider[:, :, -1:]], 2)


def upsample(field: Tensor, factor: int) -> Tensor:
    return F.interpolate(field, scale_factor=factor, mode="bilinear")


def split_cells(field: Tensor) -> Tensor:
    """(B,4K,h,w) to (B,K,2h,2w). Unlike pixel_shuffle, each new cell's K channels start out adjacent."""
    batch, channels, height, width = field.shape
    cells = field.reshape(batch, 2, 2, channels // 4, height, width).permute(0, 3, 4, 1, 5, 2)
    return cells.reshape(batch, channels // 4, 2 * height, 2 * width)


def merge_cells(field: Tensor, size: int = 2) -> Tensor:
    """Each size x size square of cells becomes one cell. At size 2 this undoes split_cells."""
    batch, channels, height, width = field.shape
    cells = field.reshape(batch, channels, height // size, size, width // size, size).permute(0, 2, 4, 3, 5, 1)
    # Channels-last, as the convolutions want it.
    return cells.reshape(batch, height // size, width // size, size * size * channels).permute(0, 3, 1, 2)


class Axes(NamedTuple):
    """Of a picture. Each holds x and then y, and broadcasts against a flow."""

    columns: Tensor  # (2,1,W): the sum of these two is each pixel's place.
    rows: Tensor  # (2,H,1)
    last: Tensor  # (2,1,1): the last pixel's place
    step: Tensor  # (2,1,1): a pixel in the units of grid_sample, which run from -1 to 1 between the edges
    origin: Tensor  # (2,1,1): the first pixel's place in those units
    grid_columns: Tensor  # The sum of these two is each pixel's place in those units.
    grid_rows: Tensor


@constant
def _axes(device: torch.device, height: int, width: int) -> Axes:
    x, y = torch.tensor([[[[1.0]], [[0.0]]], [[[0.0]], [[1.0]]]], device=device, dtype=torch.float32).unbind()
    columns = x * torch.arange(width, device=device, dtype=torch.float32)
    rows = y * torch.arange(height, device=device, dtype=torch.float32)[:, None]
    size = x * width + y * height
    half_step = size.reciprocal()
    step, origin = 2 * half_step, half_step - 1
    return Axes(columns, rows, size - 1, step, origin, origin.addcmul(step, columns), step * rows)


def axes_of(picture: Tensor) -> Axes:
    return _axes(picture, *picture.shape[-2:])


def landing(flow: Tensor) -> Tensor:
    """Where each pixel's flow points, (B,2,H,W)."""
    axes = axes_of(flow)
    return flow + axes.columns + axes.rows


def landing_points(flow: Tensor) -> tuple[Tensor, ...]:
    """The x and y of `landing`, as two (B,H,W) tensors."""
    return landing(flow).unbind(1)


def sampling_grid(image: Tensor, points: Tensor) -> Tensor:
    """(B,2,h,w) places in the image's pixels, as `sample` takes them."""
    axes = axes_of(image)
    return torch.addcmul(axes.origin, points, axes.step).permute(0, 2, 3, 1)


def sample(image: Tensor, grid: Tensor, mode: str = "bilinear", align_corners: bool = False) -> Tensor:
    """In float32. The border repeats."""
    if wants_gradients() and (grid.requires_grad or image.requires_grad) and grid.is_cpu:
        grid = grid.nan_to_num()  # torch's backward pass would index by a NaN.
    return F.grid_sample(image.float(), grid, mode, padding_mode="border", align_corners=align_corners)


def warp(image: Tensor, flow: Tensor, mode: str = "bilinear") -> Tensor:
    """Samples where the flow points."""
    axes = axes_of(flow)
    return sample(image, (axes.grid_columns.addcmul(flow, axes.step) + axes.grid_rows).permute(0, 2, 3, 1), mode)


def outside(flow: Tensor) -> Tensor:
    """0 where the flow lands in the frame, rising to 1 a cell beyond its edge."""
    points = landing(flow)
    return torch.maximum(-points, points - axes_of(flow).last).amax(1, keepdim=True).clamp(0, 1)


def opposite(batch: Tensor) -> Tensor:
    """Swaps the halves of a batch that holds both frames, or both directions."""
    return batch.roll(len(batch) // 2, 0)


def norm(vectors: Tensor, order: float, axis: int = 1) -> Tensor:
    """Of order 1, 2 or infinity. The axis stays."""
    if not vectors.is_cpu or is_traced():
        return torch.linalg.vector_norm(vectors, order, axis, keepdim=True)
    # On a CPU these are ten times as fast.
    if order == 2:
        return (vectors * vectors).sum(axis, keepdim=True).sqrt()
    return (torch.sum if order == 1 else torch.amax)(vectors.abs(), axis, keepdim=True)


def length(flow: Tensor) -> Tensor:
    return torch.linalg.vector_norm(flow, dim=1, keepdim=True)


def windows(field: Tensor, axis: int, size: int, step: int) -> Tensor:
    """Makes an axis into two: stretches that start `step` apart, and the `size` places in each."""
    if not is_traced():
        shape, strides = list(field.shape), list(field.stride())
        shape[axis : axis + 1] = (shape[axis] - size) // step + 1, size
        strides.insert(axis, step * strides[axis])
        return field.as_strided(shape, strides)
    if not torch.jit.is_tracing():  # The same view, for any strides.
        return field.unfold(axis, size, step).movedim(-1, axis + 1)
    # ONNX has no views, and this is the only copy that it needs.
    starts = torch.arange(0, field.shape[axis] - size + 1, step, device=field.device)
    return field[(slice(None),) * axis + (starts[:, None] + torch.arange(size, device=field.device),)]


def squash(x: Tensor) -> Tensor:
    """Linear near zero and a square root beyond, so that fast motion stays in the range that training saw."""
    return x * (1 + x.abs()).rsqrt()


def smooth(field: Tensor) -> Tensor:
    """The mean of each 3x3 neighbourhood."""
    return F.avg_pool2d(with_border(field), 3, 1)


def slopes(field: Tensor) -> Tensor:
    """Differences between the two neighbours along x, then along y."""
    padded = with_border(field)
    rows, columns = padded[..., 1:-1, :], padded[..., 1:-1]
    return torch.cat([rows[..., 2:] - rows[..., :-2], columns[..., 2:, :] - columns[..., :-2, :]], 1)


def visible_colour(frame: Tensor) -> Tensor:
    """RGB around zero. A frame with alpha lies over grey, so that the network sees its outline move."""
    colour = frame[:, :3] - 0.5
    return colour if frame.shape[1] == 3 else colour * frame[:, 3:]
