"""The rows of the interfaces that take frames in memory: arrays, tensors, the model, the player filter and the node."""

import importlib
import itertools
import sys
from collections.abc import Callable, Iterable
from unittest import mock

import numpy as np
import torch
from torch import Tensor

import dain
from dain.media.planes import layout_of, plane_views

from .bench import Bench
from .clips import LAP, RATE, forth_and_back
from .costs import GENERATED, UHD, Case, Cost, Parts, Row, cost_of
from .jobs import doubling_parts
from .parts import drain

_COMFY_MODULES = ("comfy", "comfy.utils", "comfy_api.input_impl", "comfy_api.util", "folder_paths")


def _copying(frames: Iterable[Tensor], device: torch.device | str) -> Cost:
    return cost_of(lambda: drain(frame.to(device, copy=True) for frame in frames))


def _through_the_host(bench: Bench, frames: list[Tensor], made: int) -> Parts:
    """Each source frame goes to the device, and each new frame comes back."""
    count, on_device = len(frames), frames[0].to(bench.device)
    return Parts(_copying(frames, bench.device), bench.network(count - 1, made), _copying([on_device] * made, "cpu"))


def _tensors(bench: Bench, count: int) -> list[Tensor]:
    return forth_and_back(list(map(bench.tensor, bench.clips.arrays(min(count, LAP // 2 + 1)))), count)


def _from_arrays(bench: Bench, count: int) -> Case:
    frames = bench.clips.arrays(count)
    return Case(
        lambda: drain(dain.interpolate_frames(frames, model=bench.model)),
        lambda: _through_the_host(bench, list(map(torch.from_numpy, frames)), count - 1),
    )


def _from_tensors(bench: Bench, count: int) -> Case:
    frames = [frame[0] for frame in _tensors(bench, count)]
    return Case(
        lambda: drain(dain.interpolate_frames(frames, model=bench.model)),
        lambda: Parts(network=bench.network(count - 1, count - 1)),
    )


def _tensor_to_file(bench: Bench, count: int) -> Case:
    clip, path = torch.cat(_tensors(bench, count)), bench.empty_folder() / "out.mp4"
    return Case(
        lambda: dain.interpolate_video(clip, path, model=bench.model),
        lambda: doubling_parts(bench, count)._replace(input=Cost()),
    )


def _model(bench: Bench, count: int) -> Case:
    """A call knows nothing of the call before, so it must encode two frames where a stream encodes one."""
    frames = _tensors(bench, count)
    return Case(
        lambda: drain(bench.model(first, second, 0.5) for first, second in itertools.pairwise(frames)),
        lambda: Parts(network=bench.network(count - 1, count - 1, curves=False)),
    )


def _stream(bench: Bench, count: int) -> Case:
    first, *others = _tensors(bench, count)

    def run() -> None:
        (stream := bench.model.stream()).push(first)
        for frame in others:
            stream.push(frame)
            stream.render(0.5).clone()

    return Case(run, lambda: Parts(network=bench.network(count - 1, count - 1, curves=False)))


def _player(fps: int) -> Callable[[Bench, int], Case]:
    def case(bench: Bench, count: int) -> Case:
        import vapoursynth as vs

        from dain.vapoursynth import interpolate
        from tests.players.sources import clip_of

        lap = bench.clips.frames(min(count, LAP))
        source = clip_of([plane_views(frame, layout_of("yuv420p")) for frame in lap], vs.YUV420P8, (RATE, 1))
        # A player's decoder has filled these frames already.
        decoded = forth_and_back([source.get_frame(number) for number in range(min(count, LAP // 2 + 1))], count)
        blank = source.std.BlankClip(length=count)
        clip = interpolate(blank.std.ModifyFrame(blank, lambda n, f: decoded[n]), fps=fps, model=bench.model)
        made = sum(number * RATE % fps > 0 for number in range((count - 1) * fps // RATE))
        return Case(
            lambda: drain(map(clip.get_frame, range(clip.num_frames))),
            lambda: Parts(network=bench.network(count - 1, made)),
        )

    return case


def _node(bench: Bench, count: int) -> Case:
    """With a stand-in for ComfyUI, which keeps its images on the CPU, as floats."""
    comfy = mock.Mock()
    comfy.model_management.get_torch_device.return_value = bench.device
    comfy.model_management.intermediate_device.return_value = torch.device("cpu")
    sys.modules.update(dict.fromkeys(_COMFY_MODULES, comfy))
    node = importlib.import_module("dain.comfyui").DainInterpolate()
    images = torch.from_numpy(np.stack(bench.clips.arrays(count))) / 255
    settings = {"factor": 2, "input_fps": RATE, "output_fps": 0, "loop": False, "cuts": True, "scale": "auto"}

    def alone() -> Parts:
        made = images[0].to(bench.device)

        def fill() -> None:
            result = images.new_empty((2 * count, *images.shape[1:]))
            for index, image in enumerate(images):
                result[2 * index], result[2 * index + 1] = image, made

        network = bench.network(count - 1, count - 1)
        return Parts(_copying(images, bench.device), network, cost_of(fill))

    return Case(lambda: node.interpolate(images, bench.model_name, **settings), alone)


ROWS = [
    Row("interpolate_frames, arrays", _from_arrays, 2 * LAP),
    Row("interpolate_frames, tensors", _from_tensors, 4 * LAP),
    Row("interpolate_frames, a generated clip", _from_tensors, 81, GENERATED),
    Row("interpolate_video, a generated clip", _tensor_to_file, 81, GENERATED),
    Row("model(a, b, t)", _model, 4 * LAP, warms_up=True),
    Row("model.stream()", _stream, 4 * LAP, warms_up=True),
    Row("player filter, to 144 fps", _player(144), LAP),
    Row("player filter, to 60 fps", _player(60), LAP, UHD),
    Row("ComfyUI node", _node, 81, GENERATED, warms_up=True),
]
