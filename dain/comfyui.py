"""A ComfyUI node. The folder `comfyui/` of the repository presents it to ComfyUI."""

import contextlib
import gc
from fractions import Fraction
from typing import Any

import torch
from comfy import model_management
from comfy.utils import ProgressBar
from torch import Tensor

from .errors import InputError
from .models.registry import MODELS
from .notices import Notices
from .options import MAX_FACTOR, MAX_RATE, Options, check_options
from .pipeline.arrays.interpolation import interpolate_frames
from .timing.numbering import Numbering
from .timing.timeline import plan_timeline

# What ComfyUI is asked to make room for. If that falls short, the pipeline steps down by itself.
_BYTES_PER_PIXEL = 512


def _number(default: float, least: float, most: float, tooltip: str) -> tuple[str, dict[str, Any]]:
    return "FLOAT", {"default": default, "min": least, "max": most, "step": 0.001, "tooltip": tooltip}


def _device() -> torch.device:
    device = model_management.get_torch_device()
    if device.type in ("cpu", "cuda", "mps"):
        return device
    Notices().add(f"running on the CPU, because dain cannot use ComfyUI's {device}")
    return torch.device("cpu")


class DainInterpolate:
    CATEGORY = "image/video"
    DESCRIPTION = "Raises the frame rate of a batch of images. The result lasts as long as the source."
    FUNCTION = "interpolate"
    RETURN_TYPES, RETURN_NAMES = ("IMAGE", "FLOAT"), ("images", "fps")

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        # Saved workflows hold these values by position, so new ones go last.
        inputs = {
            "images": ("IMAGE", {}),
            "factor": _number(2, 1, MAX_FACTOR, "Frames out for each frame in, unless output_fps is set."),
            "input_fps": _number(24, 0.001, MAX_RATE, "The rate of the images."),
            "output_fps": _number(0, 0, MAX_RATE, "The rate to make. 0 leaves it to factor."),
            "loop": ("BOOLEAN", {"default": False, "tooltip": "Moves from the last image back into the first."}),
            "cuts": ("BOOLEAN", {"default": True, "tooltip": "Holds the image before a change of shot."}),
            "model": ([name for name, entry in MODELS.items() if entry.shipped], {"default": "fast"}),
            "scale": (["auto", "1", "0.5", "0.25"], {"default": "auto", "tooltip": "The size that the network sees."}),
        }
        return {"required": inputs}

    def interpolate(
        self, images: Tensor, factor: float, input_fps: float, output_fps: float, model: str, **others: Any
    ) -> tuple[Tensor, float]:
        if images.ndim != 4 or not len(images):
            raise InputError(f"images must be a (B,H,W,C) batch of one or more, not {tuple(images.shape)}")
        options: Any = {"input_fps": input_fps, **({"fps": output_fps} if output_fps else {"factor": factor}), **others}
        settings, device = check_options(Options(**options)), _device()
        assert settings.input_fps
        rate = plan_timeline(settings, settings.input_fps, Fraction(0), Fraction(0)).rate
        # Filled in place, since stacking a list would need twice the memory. A loop may turn out shorter.
        most = Numbering(len(images), rate / settings.input_fps).frames
        result = images.new_empty((most, *images.shape[1:]), device=model_management.intermediate_device())
        if device.type != "cpu":
            model_management.free_memory(_BYTES_PER_PIXEL * images.shape[1] * images.shape[2], device)
        progress, count = ProgressBar(most), 0
        frames: Any = interpolate_frames(images, model=model, device=device, **options)
        try:
            with contextlib.closing(frames):
                for count, frame in enumerate(frames, 1):
                    model_management.throw_exception_if_processing_interrupted()
                    result[count - 1] = frame.pixels
                    progress.update(1)
        finally:
            gc.collect()
            model_management.soft_empty_cache()
        return result[:count], float(rate)
