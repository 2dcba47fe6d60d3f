"""A Block's convolutions with bias, residual and ReLU fused, by the quickest code for its device."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dain.models.layers import Block
from dain.models.network.blocks.cpu import CpuBlock
from dain.models.network.blocks.library import LibraryBlock
from dain.models.network.blocks.tensor_cores import TiledBlock
from dain.models.network.common.structs import EVERYWHERE, BlockInput, Layer, Layers, Prediction, Region, Size
from dain.models.network.kernels import stored_type
from dain.models.network.layout import MATCH_ROWS, MATCHES_AT, VECTOR


def _layer(convolution: nn.Conv2d) -> Layer:
    assert convolution.bias is not None
    return Layer(convolution.weight.detach().float(), convolution.bias.detach().float())


def _padded_stem(stem: Layer, has_matches: bool) -> Layer:
    """For the input as the kernels write it: padded to whole vectors, and so is each row of matches."""
    weight = stem.weight
    if has_matches:
        before, matches, after = weight.tensor_split([MATCHES_AT, MATCHES_AT + MATCH_ROWS**2], 1)
        rows = F.pad(matches.view(-1, MATCH_ROWS, MATCH_ROWS), (0, 1))
        weight = torch.cat([before, rows.view(len(weight), -1, 1, 1), after], 1)
    if weight.shape[-1] == 1:
        weight = F.pad(weight, (0, 0, 0, 0, 0, -weight.shape[1] % VECTOR))
    return stem._replace(weight=weight)


class FusedBlock:
    """With a `region`, it takes a batch of one and has no stride. What it gives outside the region is undefined."""

    def __init__(
        self, block: Block, dtype: torch.dtype, has_matches: bool = False, region: Region = EVERYWHERE
    ) -> None:
        head = None if block.head is None else _layer(block.head)
        pairs = [_layer(each) for each in block.pairs.modules() if isinstance(each, nn.Conv2d)]
        layers = Layers(_padded_stem(_layer(block.stem), has_matches), pairs, None if head is None else head.weight)
        self._inputs = layers.stem.weight.shape[1]
        self._like = layers.stem.weight.new_empty(0, dtype=stored_type(dtype))
        self._bias = None if head is None else head.bias.clone()
        self._run: CpuBlock | TiledBlock | LibraryBlock
        if CpuBlock.suits(layers):
            self._run = CpuBlock(layers, dtype, region)
        elif TiledBlock.suits(layers, dtype):
            self._run = TiledBlock(layers, region)
        else:
            self._run = LibraryBlock(layers, self._like.dtype, region)

    def new_input(self, batch: int, size: Size) -> BlockInput:
        if self._run.reads_planes:
            return BlockInput.of(self._like.new_zeros(self._inputs // VECTOR, batch, size.height, size.width, VECTOR))
        return BlockInput.of(self._like.new_zeros(batch, size.height, size.width, self._inputs))

    def __call__(self, cells: Tensor) -> Prediction:
        """The result is (B,h,w,C), and holds until this block runs again."""
        return Prediction(self._run(cells), self._bias)
