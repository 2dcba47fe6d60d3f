"""The node's contract, against a stand-in for the few things that it asks of ComfyUI."""

import importlib
import json
import runpy
import subprocess
import sys
import tomllib
import types
from fractions import Fraction
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch

import dain
from dain_ops.runtime.compiler import ZIG_REQUIREMENT
from tests.pipeline.doubles import CrossFade, pan
from tests.video.clips import read_clip, write_clip

ROOT = Path(__file__).parent.parent.parent
IMAGES = torch.from_numpy(np.array(pan(4))) / 255


class Interrupted(Exception):
    pass


class VideoFromFile:
    """As in newer releases of ComfyUI, a trim takes effect only when the video is saved."""

    def __init__(self, file, kept_frames=None):
        self.file, self.kept_frames = file, kept_frames

    def get_stream_source(self):
        return self.file

    def get_dimensions(self):
        return 64, 48

    def get_duration(self):
        return (self.kept_frames or 4) / 24

    def save_to(self, path):
        write_clip(path, pan(self.kept_frames))


@pytest.fixture
def comfy(monkeypatch, tmp_path):
    comfy = mock.Mock()
    comfy.model_management.get_torch_device.return_value = torch.device("cpu")
    comfy.model_management.intermediate_device.return_value = torch.device("cpu")
    comfy.model_management.soft_empty_cache.side_effect = torch.cuda.empty_cache
    modules = {
        "comfy": comfy,
        "comfy.utils": comfy.utils,
        "comfy_api.input_impl": types.SimpleNamespace(
            VideoFromFile=VideoFromFile, VideoFromComponents=lambda parts: parts
        ),
        "comfy_api.util": types.SimpleNamespace(VideoComponents=types.SimpleNamespace),
        "folder_paths": types.SimpleNamespace(get_temp_directory=lambda: str(tmp_path / "temp")),
    }
    for name, module in modules.items():
        monkeypatch.setitem(sys.modules, name, module)
    importlib.reload(importlib.import_module("dain.comfyui"))
    return comfy


def node_class(name):
    return runpy.run_path(str(ROOT / "__init__.py"))["NODE_CLASS_MAPPINGS"][name]


def defaults(node, groups=("required", "optional")):
    return {name: spec["default"] for group in groups for name, (_, spec) in node.INPUT_TYPES()[group].items() if spec}


@torch.inference_mode()  # As ComfyUI runs every node.
def run_node(name, **inputs):
    node = node_class(name)()
    return getattr(node, node.FUNCTION)(**defaults(node, ["required"]) | inputs)


def run(images=IMAGES, **inputs):
    return run_node("DainInterpolate", images=images, **inputs)


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.json")), ids=lambda path: path.stem)
def test_the_example_workflows_fit_the_nodes(path, comfy):
    (used,) = [node for node in json.loads(path.read_text(encoding="utf-8"))["nodes"] if "Dain" in node["type"]]
    node = node_class(used["type"])
    assert used["widgets_values"] == list(defaults(node).values())
    assert all(node.INPUT_TYPES()["required"][each["name"]][0] == each["type"] for each in used["inputs"])
    assert [(each["name"], each["type"]) for each in used["outputs"]] == list(
        zip(node.RETURN_NAMES, node.RETURN_TYPES, strict=True)
    )


def test_the_requirements_bring_a_compiler_and_no_torch():
    lines = (ROOT / "requirements.txt").read_text(encoding="utf-8").splitlines()
    listed = {line for line in lines if not line.startswith("#")}
    own = set(tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["dependencies"])
    assert listed - own == {ZIG_REQUIREMENT}
    only_for_commands = {"imageio", "tqdm", "huggingface-hub", "starlette", "uvicorn", "anyio", "platformdirs"}
    assert {line.partition(">")[0] for line in own - listed} == {"torch", *only_for_commands}


@pytest.mark.slow
def test_a_clone_runs_from_its_folder_and_adds_no_other_names(tmp_path):
    program = f"""
import importlib.util, runpy, sys
runpy.run_path({str(ROOT / "__init__.py")!r})
import dain.models, dain_ops
print(dain.models.__file__, dain_ops.__file__, importlib.util.find_spec("weights"), sep="\\n")
"""
    lines = subprocess.check_output([sys.executable, "-I", "-c", program], cwd=tmp_path, text=True).splitlines()
    assert lines == [str(ROOT / "models" / "__init__.py"), str(ROOT / "dain_ops" / "__init__.py"), "None"]


@pytest.mark.posix
@pytest.mark.slow
def test_the_clones_own_folder_does_not_hide_the_package(tmp_path):
    (tmp_path / "dain").symlink_to(ROOT)
    said = subprocess.check_output([sys.executable, "-E", "-m", "dain", "--version"], cwd=tmp_path, text=True)
    assert dain.__version__ in said


@pytest.mark.parametrize(("kept_frames", "inputs", "count"), [(None, {}, 8), (None, {"last": "stop"}, 7), (3, {}, 6)])
def test_a_video_file_is_streamed_into_another(kept_frames, inputs, count, comfy, tmp_path):
    video = VideoFromFile(str(write_clip(tmp_path / "in.mkv", pan(4))), kept_frames)
    (made,) = run_node("DainInterpolateVideo", video=video, model=CrossFade(), **inputs)
    assert Path(made.file).is_relative_to(tmp_path / "temp") and len(read_clip(made.file).times) == count
    assert comfy.utils.ProgressBar().update_absolute.call_args == mock.call(count, count)


def test_an_interrupted_video_leaves_no_file(comfy, tmp_path):
    comfy.model_management.throw_exception_if_processing_interrupted.side_effect = [None, None, Interrupted]
    with pytest.raises(Interrupted):
        run_node("DainInterpolateVideo", video=VideoFromFile(str(write_clip(tmp_path / "in.mp4", pan(4)))))
    assert not list((tmp_path / "temp").iterdir())


def test_a_video_in_memory_keeps_its_pixels_and_its_sound(comfy):
    parts = types.SimpleNamespace(images=IMAGES, audio=object(), frame_rate=Fraction(24000, 1001))
    (made,) = run_node("DainInterpolateVideo", video=mock.Mock(get_components=lambda: parts), model=CrossFade())
    assert torch.equal(made.images[::2], IMAGES)
    assert (made.audio, made.frame_rate) == (parts.audio, Fraction(48000, 1001))


def test_dedup_replaces_a_repeat_with_motion(comfy):
    images, _ = run(IMAGES[[0, 1, 1, 3]], factor=1.0, dedup=True, model=CrossFade())
    assert torch.allclose(images[2], (IMAGES[1] + IMAGES[3]) / 2, atol=1e-5)


def test_it_gives_the_frames_of_interpolate_frames_and_shows_progress(comfy):
    images, fps = run(scale="0.5")
    expected = torch.stack([frame.pixels for frame in dain.interpolate_frames(IMAGES, scale=0.5, device="cpu")])
    assert (fps, torch.equal(images, expected)) == (48, True)
    assert comfy.utils.ProgressBar.mock_calls == [mock.call(8), *[mock.call().update(1)] * 8]


@pytest.mark.parametrize(
    ("numbers", "inputs", "count", "rate"),
    [
        ([0, 1, 2], {"factor": 2.5, "input_fps": 16.0}, 8, 40),
        ([0, 1, 2, 3], {"input_fps": 24000 / 1001, "output_fps": 59.94}, 10, 60000 / 1001),
        ([0, 1, 2, 3], {"output_fps": 12.0}, 2, 12),
        ([0, 1, 2, 1], {"loop": True, "output_fps": 62.0}, 10, 62),
        ([0, 1, 2, 1, 0], {"loop": True}, 8, 48),
        ([0], {"factor": 3.0}, 3, 72),
        ([0, 1, 2], {"factor": 4.0, "last": "stop"}, 9, 96),
        ([0, 1, 2, 3], {"output_fps": 25.0, "last": "stop"}, 5, 25),
        ([0, 1, 2, 3], {"output_fps": 12.0, "last": "stop"}, 3, 12),
    ],
)
def test_rates_and_loops_decide_the_length(numbers, inputs, count, rate, comfy):
    images, fps = run(IMAGES[numbers].half(), model=CrossFade(), **inputs)
    assert (images.shape, images.dtype, fps) == ((count, *IMAGES.shape[1:]), torch.float16, rate)


def test_an_interrupt_stops_it_at_once_and_frees_the_device(comfy):
    model = CrossFade()
    comfy.model_management.throw_exception_if_processing_interrupted.side_effect = [None, Interrupted]
    with pytest.raises(Interrupted):
        run(model=model)
    assert model.calls["render"] == 1
    comfy.model_management.soft_empty_cache.assert_called_once()


def test_a_device_that_dain_lacks_is_named(comfy, caplog):
    comfy.model_management.get_torch_device.return_value = torch.device("xpu", 0)
    assert len(run(model=CrossFade())[0]) == 8
    assert "cannot use ComfyUI's device: there is no xpu:0" in caplog.text


@pytest.mark.parametrize("images", [IMAGES[0], IMAGES[:0], IMAGES * 255])
def test_bad_images_are_refused(images, comfy):
    with pytest.raises(dain.InputError, match="must"):
        run(images, model=CrossFade())


@pytest.mark.gpu
def test_it_leaves_nothing_on_the_gpu(comfy):
    comfy.model_management.get_torch_device.return_value = torch.device("cuda", 0)
    images = torch.from_numpy(np.array(pan(6, 640, 360))) / 255
    assert run(images)[0].is_cpu  # The first run also makes the workspaces that torch keeps for good.
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    run(images)
    assert torch.cuda.memory_allocated() == before < torch.cuda.max_memory_allocated()
    comfy.model_management.throw_exception_if_processing_interrupted.side_effect = [None] * 5 + [Interrupted]
    with pytest.raises(Interrupted) as kept:  # Its traceback must not hold on to the device.
        run(images)
    assert (torch.cuda.memory_allocated(), kept.type) == (before, Interrupted)
