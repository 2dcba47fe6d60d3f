"""Changing a stage, and adding a model."""

import cv2
import numpy as np
import pytest
import torch

import dain
from dain.cli import main
from dain.loading import save_weights
from dain.models import Architecture, Interpolator, ModelEntry, Network, Splat, register, registry


class Inverted(Network):
    def render(self, motion, t):
        return 1 - super().render(motion, t)


class Motionless(Network):
    def estimate(self, first, second):
        motion = super().estimate(first, second)
        return motion._replace(states=[0 * state for state in motion.states])


class Blind(Network):
    def encode(self, frame):
        encoded = super().encode(frame)
        return encoded._replace(features=[0 * level for level in encoded.features])


@pytest.fixture
def frames(picture):
    wide = (255 * picture(48, 90)[0]).byte().permute(1, 2, 0).numpy()
    return [wide[:, left : left + 64] for left in (0, 3, 9, 20)]


def video(model, frames, **options):
    return np.stack(
        [frame.pixels for frame in dain.interpolate_frames(frames, model=model, cuts=False, **options)]
    ).astype(int)


def as_kind(kind, network):
    model = kind(network.size).eval()
    model.load_state_dict(network.state_dict())
    return model


@pytest.mark.parametrize("scale", [1, 0.5])
def test_a_subclass_that_overrides_render_changes_what_video_shows(restless_network, frames, scale):
    model = as_kind(Inverted, restless_network)
    assert model.stream().fused == ("encode", "estimate")
    stock, inverted = video(restless_network, frames, scale=scale), video(model, frames, scale=scale)
    assert np.abs(stock + inverted - 255)[1:-1:2].mean() < 0.05


@pytest.mark.parametrize(("kind", "fused"), [(Motionless, ("encode",)), (Blind, ())])
def test_an_earlier_stage_that_is_overridden_runs_plain(restless_network, picture, kind, fused):
    model, wide = as_kind(kind, restless_network), picture(48, 70)
    pair, stream = (wide[..., :64], wide[..., 6:]), model.stream()
    for frame in pair:
        stream.push(frame)
    assert stream.fused == fused
    assert (stream.render(0.5).clamp(0, 1) - model(*pair)).abs().mean() < 1e-4
    assert (model(*pair) - restless_network(*pair)).abs().mean() > 1e-3


def test_an_added_layer_runs_plain(restless_network):
    restless_network.rendering.synthesis.pairs.append(torch.nn.Tanh())
    assert restless_network.stream().fused == ("encode", "estimate")


@pytest.mark.parametrize("settings", [{"dilation": 2, "padding": 2}, {"padding": 1, "padding_mode": "reflect"}])
def test_a_convolution_with_other_settings_runs_plain(restless_network, picture, settings):
    wide, pair = picture(256, 262), restless_network.rendering.synthesis.pairs[1]
    frames = wide[..., :256], wide[..., 6:]
    stock = restless_network(*frames)
    replacement = torch.nn.Conv2d(32, 32, 3, **settings).requires_grad_(False)
    replacement.load_state_dict(pair.first.state_dict())
    pair.first = replacement
    assert torch.equal(restless_network(*frames), Interpolator.forward(restless_network, *frames))
    assert (restless_network(*frames) - stock).abs().max() > 1e-3


def test_a_layer_with_a_forward_of_its_own_runs_plain(restless_network):
    restless_network.motion.update.head.forward = lambda x: 0 * x[:, :8]
    assert restless_network.stream().fused == ()


class Tinted(Interpolator):
    """A cross-fade through one convolution."""

    def __init__(self, side):
        super().__init__()
        self.layer = torch.nn.Conv2d(3, 3, side, padding=side // 2)

    def encode(self, frame):
        return self.layer(frame)

    def estimate(self, first, second):
        return first, second

    def render(self, motion, t):
        return torch.lerp(*motion, torch.as_tensor(t).to(motion[0]).view(-1, 1, 1, 1))

    def flow_and_depth(self, motion):
        return 0 * motion[0][:, :2], motion[0][:, :1]


@pytest.fixture
def toy():
    architecture = Architecture(
        "tinted", Tinted, lambda record: Tinted(record["side"]), lambda model: {"side": model.layer.kernel_size[0]}
    )
    register(ModelEntry("toy", architecture, {"side": 3}))
    yield
    del registry.MODELS["toy"], registry.ARCHITECTURES["tinted"]


def test_a_registered_model_trains_saves_loads_and_runs(toy, frames, tmp_path):
    (tmp_path / "clip").mkdir()
    for index, frame in enumerate(frames + frames[-2::-1]):
        cv2.imwrite(str(tmp_path / "clip" / f"{index}.png"), frame)
    options = ["--model=toy", "--steps=60", "--lr=0.03", "--crop=32", "--real-share=1", "--device=cpu"]
    assert main(["train", str(tmp_path / "clip"), "--out", str(tmp_path / "run"), *options]) == 0
    weights = tmp_path / "run" / "model.safetensors"
    assert isinstance(dain.load_model("toy", weights=weights), Tinted)
    made = video("toy", frames[:2], weights=weights)
    assert np.abs(made[1] - (made[0] + made[2]) / 2).mean() < 35  # Untrained, it is about 70.
    assert (
        main(
            [
                "interpolate",
                str(tmp_path / "clip"),
                "-o",
                str(tmp_path / "out.mkv"),
                "--input-fps=24",
                "--model=toy",
                "--weights",
                str(weights),
            ]
        )
        == 0
    )
    with pytest.raises(dain.InputError, match="for model toy, not for fast"):
        dain.load_model(weights=weights)


def test_a_name_is_registered_once(toy):
    with pytest.raises(ValueError, match="already"):
        register(ModelEntry("fast", registry.MODELS["toy"].architecture))


def test_a_model_that_is_not_registered_is_not_saved_as_another(restless_network, tmp_path):
    for model in (Tinted(1), Splat(restless_network.motion)):
        with pytest.raises(ValueError, match="no registered architecture"):
            save_weights(model, tmp_path / "model.safetensors")
