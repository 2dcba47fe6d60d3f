"""The nodes for ComfyUI, which loads them through the `__init__.py` at the repository's root."""

import contextlib
import gc
import math
import shutil
import tempfile
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import folder_paths
import torch
from comfy import model_management
from comfy.utils import ProgressBar
from comfy_api.input_impl import VideoFromComponents, VideoFromFile
from comfy_api.util import VideoComponents
from torch import Tensor

from .devices import cpu_if_faster
from .errors import InputError
from .jobs.results import Progress
from .jobs.single import interpolate_video
from .models.registry import MODELS
from .notices import Notices
from .options import LAST_MODES, MAX_FACTOR, MAX_RATE, Options, check_options
from .pipeline.arrays.interpolation import interpolate_frames
from .timing.timeline import plan_timeline

# What ComfyUI is asked to make room for. If that falls short, the pipeline steps down by itself.
_BYTES_PER_PIXEL = 512


def _number(default: float, least: float, most: float, tooltip: str) -> tuple[str, dict[str, Any]]:
    return "FLOAT", {"default": default, "min": least, "max": most, "step": 0.001, "tooltip": tooltip}


def _switch(default: bool, tooltip: str) -> tuple[str, dict[str, Any]]:
    return "BOOLEAN", {"default": default, "tooltip": tooltip}


def _choice(names: list[str], tooltip: str) -> tuple[list[str], dict[str, Any]]:
    return names, {"default": names[0], "tooltip": tooltip}


def _settings() -> dict[str, dict[str, Any]]:
    """Saved workflows hold these values by position. So new ones go last, and are optional."""
    required = {
        "factor": _number(2, 1, MAX_FACTOR, "Frames out for each frame in, unless output_fps is set."),
        "input_fps": _number(24, 0.001, MAX_RATE, "The rate of the images."),
        "output_fps": _number(0, 0, MAX_RATE, "The rate to make. 0 leaves it to factor."),
        "loop": _switch(False, "Moves from the last frame back into the first."),
        "cuts": _switch(True, "Holds the frame before a change of shot."),
        "model": _choice([name for name, entry in MODELS.items() if entry.shipped], "fine is slower, splat a draft."),
        "scale": _choice(["auto", "1", "0.5", "0.25"], "The size that the network sees."),
    }
    optional = {
        "last": _choice(list(LAST_MODES), "hold keeps the length. stop ends on the last frame: 81 frames become 161."),
        "dedup": _switch(False, "Replaces repeated frames with motion."),
    }
    return {"required": required, "optional": optional}


def _options(factor: float, output_fps: float, **others: Any) -> Any:
    return {"fps": output_fps, **others} if output_fps else {"factor": factor, **others}


@contextlib.contextmanager
def _device(pixels: int) -> Iterator[torch.device]:
    """ComfyUI's, with room for frames of this size. It gets the room back afterwards."""
    try:
        device = cpu_if_faster(model_management.get_torch_device())
    except InputError as fault:
        Notices().add(f"running on the CPU, because dain cannot use ComfyUI's device: {fault}")
        device = torch.device("cpu")
    if device.type != "cpu":
        model_management.free_memory(_BYTES_PER_PIXEL * pixels, device)
    try:
        yield device
    finally:
        gc.collect()
        model_management.soft_empty_cache()


def _interpolate_batch(images: Tensor, model: str, options: Any) -> tuple[Tensor, Fraction]:
    if images.ndim != 4 or not len(images):
        raise InputError(f"images must be a (B,H,W,C) batch of one or more, not {tuple(images.shape)}")
    settings = check_options(Options(**options))
    assert settings.input_fps
    rate = plan_timeline(settings, settings.input_fps, Fraction(0), Fraction(0)).rate
    ratio = rate / settings.input_fps
    # Filled in place, since stacking a list would need twice the memory. A loop may turn out shorter.
    most = math.ceil((len(images) - 1) * ratio) + 1 if settings.last == "stop" else math.ceil(len(images) * ratio)
    result = images.new_empty((most, *images.shape[1:]), device=model_management.intermediate_device())
    progress, count = ProgressBar(most), 0
    with _device(images.shape[1] * images.shape[2]) as device:
        frames: Any = interpolate_frames(images, channels_first=False, model=model, device=device, **options)
        with contextlib.closing(frames):
            for count, frame in enumerate(frames, 1):
                model_management.throw_exception_if_processing_interrupted()
                result[count - 1] = frame.pixels
                progress.update(1)
    return result[:count], rate


def _file_of(video: Any, folder: Path) -> Any:
    """A trim or a crop may be only a note beside the file. Saving the video applies it."""
    whole = VideoFromFile(video.get_stream_source())
    if (video.get_duration(), video.get_dimensions()) == (whole.get_duration(), whole.get_dimensions()):
        return video.get_stream_source()
    video.save_to(str(folder / "input.mp4"))
    return folder / "input.mp4"


def _interpolate_file(video: Any, model: str, options: Any) -> Any:
    """The result lies in ComfyUI's temporary folder, which ComfyUI empties."""
    Path(folder_paths.get_temp_directory()).mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="dain-", dir=folder_paths.get_temp_directory()))
    (width, height), bar = video.get_dimensions(), ProgressBar(1)

    def show(progress: Progress) -> None:
        model_management.throw_exception_if_processing_interrupted()
        bar.update_absolute(progress.frames_done, progress.frames_total)

    try:
        with _device(width * height) as device:
            source, output = _file_of(video, folder), folder / "output.mp4"
            interpolate_video(source, output, model=model, device=device, progress=show, **options)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    return VideoFromFile(str(output))


class DainInterpolate:
    CATEGORY = "image/video"
    DESCRIPTION = "Raises the frame rate of a batch of images."
    FUNCTION = "interpolate"
    RETURN_TYPES, RETURN_NAMES = ("IMAGE", "FLOAT"), ("images", "fps")

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        inputs = _settings()
        return inputs | {"required": {"images": ("IMAGE", {}), **inputs["required"]}}

    def interpolate(self, images: Tensor, model: str, **settings: Any) -> tuple[Tensor, float]:
        result, rate = _interpolate_batch(images, model, _options(**settings))
        return result, float(rate)


class DainInterpolateVideo:
    CATEGORY = "image/video"
    DESCRIPTION = "Raises the frame rate of a video, with its sound. A file is streamed, so it may be of any length."
    FUNCTION = "interpolate"
    RETURN_TYPES, RETURN_NAMES = ("VIDEO",), ("video",)

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        inputs = _settings()
        del inputs["required"]["input_fps"]
        return inputs | {"required": {"video": ("VIDEO", {}), **inputs["required"]}}

    def interpolate(self, video: Any, model: str, **settings: Any) -> tuple[Any]:
        if isinstance(video, VideoFromFile):
            return (_interpolate_file(video, model, _options(**settings)),)
        # These frames are in memory already, and a file in between would cost them a generation of quality.
        parts = video.get_components()
        images, rate = _interpolate_batch(parts.images, model, _options(input_fps=parts.frame_rate, **settings))
        return (VideoFromComponents(VideoComponents(images=images, audio=parts.audio, frame_rate=rate)),)


NODE_CLASS_MAPPINGS = {"DainInterpolate": DainInterpolate, "DainInterpolateVideo": DainInterpolateVideo}
NODE_DISPLAY_NAME_MAPPINGS = {
    "DainInterpolate": "Interpolate Frames (dain)",
    "DainInterpolateVideo": "Interpolate Video (dain)",
}
