"""The sizes of the default network, and its optional stages. Weight files store theirs."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

_WIDEST_BLOCK, _DEEPEST_BLOCK = 1024, 32


@dataclass(frozen=True)
class NetworkSize:
    """Each block's width in channels and its number of residual pairs. Optional stages are off unless given."""

    encoder_quarter: tuple[int, int]
    encoder_eighth: tuple[int, int]
    motion: tuple[int, int]
    refine_eighth: tuple[int, int]
    refine_quarter: tuple[int, int]
    synthesis: tuple[int, int]
    search: tuple[int, int] | None = None  # the wide search's gate. The block that makes its keys is twice as wide.
    holding: bool = False  # Synthesis sees the unwarped frames, and may keep a pixel in place although it changes.
    curves: bool = False
    dominant: bool = False  # The wide search's gate may also choose one of the frame's dominant shifts.
    skipping: bool = False  # The last two blocks leave out the tiles where both warps agree. It has no weights.

    def with_all_stages(self) -> "NetworkSize":
        search = self.search or (max(16, self.motion[0] // 16 * 8), max(1, self.motion[1] - 1))
        return dataclasses.replace(self, search=search, holding=True, curves=True, dominant=True, skipping=True)

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "NetworkSize":
        """Reads what `dataclasses.asdict` gave, and refuses blocks that would fill the memory."""
        blocks = {name: tuple(value) for name, value in record.items() if isinstance(value, list | tuple)}
        for name, (width, pairs) in blocks.items():
            if not (0 < width <= _WIDEST_BLOCK and 0 <= pairs <= _DEEPEST_BLOCK):
                raise ValueError(f"block {name} has width {width} and {pairs} pairs")
        return cls(**{**record, **blocks})


SIZES = {
    "fast": NetworkSize((32, 1), (64, 1), (64, 2), (96, 2), (64, 2), (32, 2)),
    "fine": NetworkSize((64, 1), (96, 1), (96, 3), (96, 5), (64, 3), (64, 2), search=(32, 2)),
}
