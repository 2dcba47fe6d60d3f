"""`dain export`. .ci/runtimes installs OpenVINO and WebGPU, and runs their tests."""

import os
import sys

import numpy as np
import pytest
import torch

import dain
from dain.cli import main
from dain.loading import save_weights

onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")


def inputs(first, second, t):
    return {"frame0": first.numpy(), "frame1": second.numpy(), "t": np.float32([t])}


def exported(folder, *flags):
    assert main(["export", str(folder / "model.onnx"), *flags]) == 0
    assert [file.name for file in folder.glob("*.onnx*")] == ["model.onnx"]
    onnx.checker.check_model(folder / "model.onnx")
    return folder / "model.onnx"


def test_one_file_serves_any_size(tmp_path, real_pair, decibels):
    session = onnxruntime.InferenceSession(exported(tmp_path))
    assert [(each.name, each.shape) for each in (*session.get_inputs(), *session.get_outputs())] == [
        ("frame0", [1, 3, "height", "width"]),
        ("frame1", [1, 3, "height", "width"]),
        ("t", [1]),
        ("frame", [1, 3, "height", "width"]),
    ]
    # The pyramid gains a level between the second and the third. The last passes every other rule about sizes.
    for *size, t in [(16, 16, 0.5), (75, 512, 0.2), (513, 75, 0.7), (1170, 658, 0.4)]:
        pair = real_pair(*size)
        assert decibels(session.run(None, inputs(*pair, t))[0], *pair, t) > 50


def test_a_users_weights_in_float16_with_a_single_input(tmp_path, real_pair, decibels):
    save_weights(dain.load_model("fine"), tmp_path / "mine.safetensors")
    flags = "--size", "250x140", "--precision", "float16", "--single-input"
    path, pair = exported(tmp_path, "--weights", str(tmp_path / "mine.safetensors"), *flags), real_pair(250, 140)
    weights = [each for each in onnx.load(path).graph.initializer if each.name.endswith(".weight")]
    assert {each.data_type for each in weights} == {onnx.TensorProto.FLOAT16}
    planes = torch.cat([*pair, torch.full_like(pair[0][:, :1], 0.3)], 1).numpy()
    assert decibels(onnxruntime.InferenceSession(path).run(None, {"input": planes})[0], *pair, 0.3, "fine") > 50


def test_openvino_runs_the_file(tmp_path, real_pair, decibels):
    openvino, pair = pytest.importorskip("openvino"), real_pair(250, 140)
    compiled = openvino.Core().compile_model(exported(tmp_path), "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    assert decibels(compiled(inputs(*pair, 0.3))[0], *pair, 0.3) > 50


@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_webgpu_runs_every_node(tmp_path, real_pair, decibels, precision):
    webgpu, pair = pytest.importorskip("onnxruntime_ep_webgpu"), real_pair(250, 140)
    onnxruntime.register_execution_provider_library(precision, webgpu.get_library_path())
    devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == webgpu.get_ep_name()]
    if not devices and "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER" not in os.environ:
        pytest.skip("WebGPU finds no adapter")
    options = onnxruntime.SessionOptions()
    options.add_provider_for_devices([devices[0]], {})
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    session = onnxruntime.InferenceSession(exported(tmp_path, "--size", "250x140", "--precision", precision), options)
    assert decibels(session.run(None, inputs(*pair, 0.3))[0], *pair, 0.3) > 50


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["out.mp4"], "must end in .onnx"),
        (["out.onnx", "--size", "1080p"], "must look like 1920x1080"),
        (["out.onnx", "--size", "8x9000"], "from 16 to 8192, not 8x9000"),
        (["out.onnx", "--model", "splat"], "choose fast or fine"),
        (["out.onnx", "--weights", "none.safetensors"], "no such file"),
        (["nowhere/out.onnx"], "there is no folder"),
        (["old.onnx"], "--overwrite replaces it"),
        (["old.onnx", "--weights", "old.onnx", "--overwrite"], "inputs are never replaced"),
        (["out.onnx"], "needs onnx: install dain[onnx]"),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delitem(sys.modules, "dain.export.graph", raising=False)
    monkeypatch.setitem(sys.modules, "onnx", None)
    (tmp_path / "old.onnx").write_text("old")
    assert main(["export", *arguments]) == 2
    assert message in capsys.readouterr().err
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
