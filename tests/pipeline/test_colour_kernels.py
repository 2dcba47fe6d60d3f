import itertools

import numpy as np
import pytest
import torch

from dain.media.picture import BT601, BT709, BT2020, FULL_RANGE, LIMITED_RANGE, Layout, PictureFormat
from dain.pipeline.colour.conversion import ColourConverter
from dain.pipeline.kernels import LIBRARY
from dain_ops.runtime.rtc.builds import compile_source

DEVICES = ["cpu", pytest.param("cuda:0", marks=pytest.mark.gpu)]
LAYOUTS = [
    *(Layout("yuv", 8, shift) for shift in [(0, 0), (1, 0), (1, 1), (0, 1), (2, 0), (2, 2)]),
    Layout("yuv", 10, (1, 1)),
    Layout("yuv", 16, (1, 1), alpha=True),
    Layout("yuv", 8, (1, 1), alpha=True),
    Layout("gray", 8),
    Layout("gray", 12),
    Layout("rgb", 8),
    Layout("rgb", 16, alpha=True),
]
SIZES = [(1, 1), (2, 2), (3, 5), (34, 18), (67, 21), (1101, 3)]


def colours_for(picture, device, backend, monkeypatch):
    monkeypatch.setenv("DAIN_OPS_BACKEND", backend)
    return ColourConverter(picture, torch.device(device))


def packed_from(colours, values, device):
    packed = torch.empty(colours.packed_bytes, dtype=torch.uint8)
    for plane, value in zip(colours.planes(packed.numpy()), values, strict=False):
        plane[:] = value(plane.shape) if callable(value) else value
    return packed.to(device)


def to_rgb(colours, packed):
    rgb = torch.full(colours.rgb_shape, torch.nan, device=packed.device)
    colours.to_rgb(packed, rgb)
    return rgb


def to_planes(colours, rgb, fault=None):
    packed = torch.full((colours.packed_bytes,), 77, dtype=torch.uint8, device=rgb.device)
    colours.to_planes(rgb, packed, rgb.new_zeros(()) if fault is None else fault)
    return packed


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: layout.name)
def test_any_samples_come_back_exactly_and_kernels_match_their_twin(layout, device, monkeypatch):
    rng = np.random.default_rng(0)
    for size, location in itertools.product(SIZES, ["left", "center", "topleft"]):
        picture = PictureFormat(*size, layout, chroma_location=location)
        native, twin = (colours_for(picture, device, backend, monkeypatch) for backend in ("native", "reference"))
        packed = packed_from(native, [lambda shape: rng.integers(0, layout.peak + 1, shape)] * 4, device)
        rgb = to_rgb(native, packed)
        torch.testing.assert_close(rgb, to_rgb(twin, packed), atol=2e-6, rtol=0)
        assert torch.equal(to_planes(native, rgb), packed)
        assert torch.equal(to_planes(twin, rgb), packed)

        wild = torch.from_numpy(rng.uniform(-0.5, 1.5, native.rgb_shape)).float().to(device)
        found, expected = (colours.planes(to_planes(colours, wild).cpu().numpy()) for colours in (native, twin))
        for mine, theirs in zip(found, expected, strict=True):
            assert np.abs(mine.astype(int) - theirs).max() <= 1


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("size", "matrix", "range_", "depth", "red"),
    [
        ((8, 8), BT601, LIMITED_RANGE, 8, (81, 90, 240)),
        ((8, 8), BT709, LIMITED_RANGE, 8, (63, 102, 240)),
        ((8, 8), BT601, FULL_RANGE, 8, (76, 85, 255)),
        ((8, 8), BT2020, LIMITED_RANGE, 10, (294, 387, 960)),
        ((720, 576), 2, 0, 8, (81, 90, 240)),
        ((1280, 536), 2, 0, 8, (63, 102, 240)),
    ],
)
def test_red_has_its_standard_values(size, matrix, range_, depth, red, device):
    colours = ColourConverter(PictureFormat(*size, Layout("yuv", depth, (1, 1)), matrix, range_), torch.device(device))
    rgb = to_rgb(colours, packed_from(colours, red, device))
    assert rgb[0, :, 3, 3].tolist() == pytest.approx([1, 0, 0], abs=0.006)
    pure = torch.zeros_like(rgb)
    pure[:, 0] = 1
    assert tuple(int(plane[1, 1]) for plane in colours.planes(to_planes(colours, pure).cpu().numpy())) == red


@pytest.mark.parametrize(("location", "across", "down"), [("left", 0, 0.5), ("center", 0.5, 0.5), ("topleft", 0, 0)])
def test_chroma_lands_where_it_is_sited(location, across, down):
    colours = ColourConverter(
        PictureFormat(16, 16, Layout("yuv", 8, (1, 1)), chroma_location=location), torch.device("cpu")
    )
    spot = np.full((8, 8), 128)
    spot[3, 3] = 200
    red = to_rgb(colours, packed_from(colours, [16, 128, spot], "cpu"))[0, 0]
    centre = [float((red.sum(axis) * torch.arange(16)).sum() / red.sum()) for axis in (0, 1)]
    assert centre == pytest.approx([6 + across, 6 + down], abs=1e-3)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("backend", ["native", "reference"])
def test_values_that_are_not_finite_stay_in_range(backend, device, monkeypatch):
    colours = colours_for(PictureFormat(3, 1, Layout("gray", 10)), device, backend, monkeypatch)
    rgb = torch.tensor([torch.nan, torch.inf, -torch.inf], device=device).expand(1, 3, 1, 3).contiguous()
    assert colours.planes(to_planes(colours, rgb).cpu().numpy())[0].tolist() == [[0, 1023, 0]]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("backend", ["native", "reference"])
@pytest.mark.parametrize("layout", [Layout("yuv", 8, (1, 1), alpha=True), Layout("rgb", 32), Layout("gray", 10)])
def test_one_value_that_is_not_finite_is_reported(layout, backend, device, monkeypatch):
    colours = colours_for(PictureFormat(67, 21, layout), device, backend, monkeypatch)
    for channel, value in itertools.product(range(colours.rgb_shape[1]), [-3, torch.nan, torch.inf, -torch.inf]):
        rgb, fault = torch.full(colours.rgb_shape, 0.5, device=device), torch.zeros((), device=device)
        rgb[0, channel, 7 * channel % 21, 22 * channel] = value
        to_planes(colours, rgb, fault)
        assert fault.isfinite() == (value == -3)


def test_a_frame_of_another_shape_is_refused_before_any_kernel_runs():
    colours = ColourConverter(PictureFormat(8, 8, Layout("yuv", 8, (1, 1))), torch.device("cpu"))
    with pytest.raises(ValueError, match=r"\(1, 3, 8, 8\)"):
        to_planes(colours, torch.zeros(1, 3, 4, 8))


def test_the_kernels_compile_for_cuda(architecture):
    image = compile_source(LIBRARY.source("colour/conversion.cpp"), architecture, ("SCALAR=float",))
    for direction, size in itertools.product(["planes_to_rgb", "rgb_to_planes"], [1, 2, 4]):
        assert f"{direction}_{size}".encode() in image
