"""The loss terms that compare pictures by what a pretrained ResNet-18 sees in them."""

import logging
import warnings
from collections.abc import Mapping
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional as F

from dain.errors import InputError
from dain.migrations import WEIGHTS
from dain.models.network.blocks.library import convolve_relu
from dain.storage import check_size

HUB_MODEL = "timm/resnet18.a1_in1k"
_STAGES = 3
_LARGEST_STRIDE = 16
_MEAN, _SPREAD = 0.45, 0.225  # of the colours that it was trained on
_BATCH_NORM_FLOOR = 1e-5


def download_resnet() -> Path | None:
    """Its file from the model hub or from the hub's cache, or None, with a warning."""
    import huggingface_hub

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # One warning says it all.
    try:
        return Path(huggingface_hub.hf_hub_download(HUB_MODEL, "model.safetensors"))
    except Exception as error:  # The client has no common base for its errors, and passes on its HTTP library's.
        warnings.warn(
            f"cannot fetch {HUB_MODEL} from huggingface.co ({type(error).__name__}), so training goes on without the "
            "perceptual loss, and frames will be softer; name its model.safetensors with --perceptual-network",
            stacklevel=2,
        )
        return None


class Perception:
    """The stem and the first three stages, with batch norm folded in."""

    def __init__(self, path: Path, device: torch.device, dtype: torch.dtype) -> None:
        self._dtype = dtype
        if path.is_file():
            check_size(path, path.stat().st_size, WEIGHTS)
        try:
            folded = _fold(safetensors.torch.load_file(path))
            self._layers = {
                name: (weight.to(device, dtype, memory_format=torch.channels_last), bias.to(device, dtype))
                for name, (weight, bias) in folded.items()
            }
            self._features(torch.zeros(1, 3, _LARGEST_STRIDE, _LARGEST_STRIDE, device=device))
        except (OSError, safetensors.SafetensorError, KeyError, RuntimeError) as error:
            raise InputError(f"{path} is not a ResNet-18 in safetensors, such as {HUB_MODEL} ({error})") from error

    def __call__(self, result: Tensor, truth: Tensor) -> Tensor:
        """The distance between features plus that between their Gram matrices, each relative to the truth's size."""
        # At a fixed place, the strides would print their grid into the result.
        shifts = torch.randint(_LARGEST_STRIDE, (2, 1), device=truth.device)
        rows, columns = shifts + torch.arange(truth.shape[-1] - _LARGEST_STRIDE, device=truth.device)
        found, wanted = (
            self._features(image.index_select(2, rows).index_select(3, columns)) for image in (result, truth)
        )
        distances = []
        for pair in zip(found, wanted, strict=True):
            own, true = (features.permute(0, 2, 3, 1).flatten(1, 2) for features in pair)
            gram, true_gram = _gram(own), _gram(true)
            textures = (gram - true_gram).norm(dim=(1, 2)) / (true_gram.norm(dim=(1, 2)) + 1e-6)
            distances.append(F.l1_loss(own, true).float() / (true.mean().float() + 1e-6) + textures.mean())
        return torch.stack(distances).mean()

    def _features(self, image: Tensor) -> list[Tensor]:
        x = ((image - _MEAN) / _SPREAD).to(self._dtype, memory_format=torch.channels_last)
        features = [self._convolve("conv1", x, 2).relu_()]
        x = F.max_pool2d(features[0], 3, 2, 1)
        for stage in range(1, _STAGES + 1):
            for block in (0, 1):
                name, stride = f"layer{stage}.{block}", 2 if stage > 1 and block == 0 else 1
                skip = x if stride == 1 else self._convolve(f"{name}.downsample.0", x, stride)
                x = self._rectified(f"{name}.conv2", self._rectified(f"{name}.conv1", x, stride), 1, skip)
            features.append(x)
        return features

    def _convolve(self, name: str, x: Tensor, stride: int) -> Tensor:
        weight, bias = self._layers[name]
        return F.conv2d(x, weight, bias, stride, weight.shape[-1] // 2)

    def _rectified(self, name: str, x: Tensor, stride: int, skip: Tensor | None = None) -> Tensor:
        if not x.requires_grad:
            return convolve_relu(x, *self._layers[name], stride, skip)
        x = self._convolve(name, x, stride)
        return (x if skip is None else x + skip).relu_()


def _fold(state: Mapping[str, Tensor]) -> dict[str, tuple[Tensor, Tensor]]:
    layers = {}
    for key, weight in state.items():
        if weight.ndim == 4 and not key.startswith(f"layer{_STAGES + 1}"):
            name = key.removesuffix(".weight")
            norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
            gain = state[f"{norm}.weight"] * (state[f"{norm}.running_var"] + _BATCH_NORM_FLOOR).rsqrt()
            layers[name] = weight * gain.view(-1, 1, 1, 1), state[f"{norm}.bias"] - gain * state[f"{norm}.running_mean"]
    return layers


def _gram(cells: Tensor) -> Tensor:
    return (cells.mT @ cells).float() / cells.shape[1]
