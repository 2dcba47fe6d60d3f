"""Each way to run a block, against the plain module."""

import pytest
import torch

from dain.models.layers import Block
from dain.models.network.blocks.fused import FusedBlock
from dain.models.network.blocks.tensor_cores import KERNEL, TiledPair
from dain.models.network.blocks.tiles import TILES
from dain.models.network.common.structs import EVERYWHERE, Layer, Region, Size
from dain.models.network.kernels import has_bfloat16_vectors, uses_tensor_cores
from dain.models.network.layout import REGION_TILE
from dain_ops.runtime.rtc import nvrtc

# Inputs, width, pairs, outputs and stride. No kernel takes a width of 40.
BLOCKS = [(48, 32, 1, None, 1), (32, 64, 1, 48, 2), (184, 96, 2, 128, 1), (56, 128, 3, 8, 1), (24, 40, 1, 16, 1)]


def run_fused(block, cells, dtype, region=EVERYWHERE):
    fused = FusedBlock(block, dtype, region=region)
    given = fused.new_input(len(cells), Size(cells.shape[2], cells.shape[1])).values
    given.copy_(cells.unflatten(3, (-1, 8)).movedim(3, 0) if given.ndim == 5 else cells)
    values, bias = fused(given)
    return values.float() + (0 if bias is None else bias)


@pytest.fixture(params=["float32", "matrix unit", "vectors"])
def factor_type(request, monkeypatch):
    """Selects each way that a CPU multiplies. Where it has no matrix unit, loops stand in for it."""
    if request.param == "float32":
        return torch.float32
    if request.param == "matrix unit":
        monkeypatch.setattr("dain.models.network.blocks.cpu.has_bfloat16_vectors", lambda: False)
    elif not has_bfloat16_vectors():
        pytest.skip("needs AMD's Zen 4 or newer")
    return torch.bfloat16


def random_block(*shape):
    torch.manual_seed(0)
    block = Block(*shape, head_gain=1).requires_grad_(False)
    for name, parameter in block.named_parameters():
        if name.endswith("bias"):
            parameter.normal_(std=0.3)  # So that a cell outside the picture would show.
    return block


@pytest.mark.parametrize("size", [(1, 1, 1), (2, 5, 3), (1, 37, 70), (2, 131, 99)])
@pytest.mark.parametrize("shape", BLOCKS)
def test_a_fused_block_matches_the_plain_one(device, cell_type, shape, size):
    block = random_block(*shape)
    cells = torch.randn(*size, shape[0])
    expected = block(cells.movedim(3, 1)).movedim(1, 3)
    found = run_fused(block.to(device), cells.to(device), cell_type).cpu()
    assert found.shape == expected.shape
    assert (found - expected).abs().max() < (1e-4 if device.type == "cpu" else 1e-2) * expected.abs().max()


@pytest.mark.parametrize("size", [(1, 1, 1), (2, 5, 3), (1, 16, 60), (1, 17, 31), (2, 35, 93), (1, 3, 121)])
@pytest.mark.parametrize("shape", BLOCKS[:4])
@pytest.mark.parametrize("factor_type", ["matrix unit"], indirect=True)
def test_the_matrix_unit_rounds_only_the_factors_of_the_pairs(shape, size, factor_type):
    block, cells = random_block(*shape), torch.randn(*size, shape[0])
    found, exact = run_fused(block, cells, factor_type), block(cells.movedim(3, 1)).movedim(1, 3)
    for layer in block.pairs.modules():
        if isinstance(layer, torch.nn.Conv2d):
            layer.weight.copy_(layer.weight.bfloat16())
            layer.register_forward_pre_hook(lambda _, inputs: inputs[0].bfloat16().float())
    expected = block(cells.movedim(3, 1)).movedim(1, 3)
    assert (found - expected).norm() < 0.7 * (exact - expected).norm()
    assert (found - expected).abs().max() < 5e-3 * expected.abs().max()


@pytest.mark.parametrize("size", [(1, 1, 1), (2, 5, 3), (1, 37, 70), (2, 131, 99)])
@pytest.mark.parametrize("shape", BLOCKS[:4])
@pytest.mark.parametrize("factor_type", ["vectors"], indirect=True)
def test_winograd_in_bfloat16_is_close_to_the_plain_block(shape, size, factor_type):
    block, cells = random_block(*shape), torch.randn(*size, shape[0])
    expected = block(cells.movedim(3, 1)).movedim(1, 3)
    error = run_fused(block, cells, factor_type) - expected
    assert 1e-5 < error.norm() / expected.norm() < 1e-2
    assert error.abs().max() < 1e-2 * expected.abs().max()


def error_on_a_region(shape, size, device, dtype):
    block, cells, region = (
        random_block(*shape),
        torch.randn(1, *size, shape[0]),
        Region.empty(Size(*size[::-1]), device),
    )
    region.tiles.bernoulli_(0.6)[0, 0] = 1
    inside = (
        region.tiles.cpu().repeat_interleave(REGION_TILE, 0).repeat_interleave(REGION_TILE, 1)[: size[0], : size[1]]
    )
    expected = block(cells.movedim(3, 1), region=inside.float()).movedim(1, 3)[0, inside > 0]
    cells[0, inside == 0] = torch.nan
    found = run_fused(block.to(device), cells.to(device), dtype, region).cpu()[0, inside > 0]
    return (found - expected).abs().max() / expected.abs().max()


@pytest.mark.parametrize("size", [(5, 3), (37, 70), (200, 180)])
@pytest.mark.parametrize("shape", [BLOCKS[0], (56, 64, 2, 32, 1), BLOCKS[2], BLOCKS[4]])
def test_a_block_takes_what_lies_outside_its_region_for_padding(device, cell_type, shape, size):
    assert error_on_a_region(shape, size, device, cell_type) < (1e-4 if device.type == "cpu" else 1e-2)


def test_each_way_to_multiply_keeps_to_the_region(factor_type):
    assert error_on_a_region((56, 64, 2, 32, 1), (45, 131), torch.device("cpu"), factor_type) < 1e-2


def test_the_number_of_threads_changes_no_bit(factor_type):
    """A job may resume on other cores."""
    block, cells, before = random_block(56, 64, 2, 32, 1), torch.randn(2, 45, 61, 56), torch.get_num_threads()
    try:
        results = [(torch.set_num_threads(threads), run_fused(block, cells, factor_type))[1] for threads in (1, 3)]
    finally:
        torch.set_num_threads(before)
    assert torch.equal(*results)


@pytest.mark.parametrize(("shape", "size"), [(BLOCKS[0], 0), (BLOCKS[1], 0), (BLOCKS[2], -1)])
def test_tiles_compile_for_cards_with_tensor_cores(architecture, shape, size):
    if isinstance(architecture, str) or architecture < 75:
        pytest.skip("these cards use torch's convolutions")
    block = random_block(*shape)
    stem, *pair = (Layer(each.weight, each.bias) for each in (block.stem, *block.pairs[0].children()))
    region = Region.empty(Size(1, 1), "cpu") if shape == BLOCKS[0] else EVERYWHERE
    launch = TiledPair(stem, pair, None if block.head is None else block.head.weight, region)
    defines = {"SCALAR": "float16", **launch.shape.defines(TILES[shape[1]][size])}
    options = tuple(f"{name}={value}" for name, value in defines.items())
    assert b"tiled_block" in nvrtc.compile_source(KERNEL.source, architecture, options)


def test_each_width_has_a_tile_for_the_smallest_shared_memory():
    assert all(tiles[0].shared_bytes(width) <= 64 * 1024 for width, tiles in TILES.items())


@pytest.mark.parametrize(
    ("name", "generation", "has_them"),
    [
        ("NVIDIA GeForce GTX 1660 Ti", (7, 5), False),
        ("NVIDIA T500", (7, 5), False),
        ("Quadro T2000 with Max-Q Design", (7, 5), False),
        ("NVIDIA T1000 8GB", (7, 5), False),
        ("NVIDIA GeForce MX450", (7, 5), False),
        ("NVIDIA GeForce GTX 1080", (6, 1), False),
        ("Tesla T4", (7, 5), True),
        ("Quadro RTX 4000", (7, 5), True),
        ("NVIDIA GeForce MX570", (8, 6), True),
    ],
)
def test_only_cards_with_tensor_cores_get_their_kernels(monkeypatch, name, generation, has_them):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: generation)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: name)
    assert uses_tensor_cores(torch.device("cuda", 0), torch.float16) == has_them
