"""The sizes of the default network. Weight files store theirs."""

from dataclasses import dataclass


@dataclass(frozen=True)
class NetworkSize:
    """Each block's width in channels and its number of residual pairs."""

    encoder_quarter: tuple[int, int]
    encoder_eighth: tuple[int, int]
    motion: tuple[int, int]
    refine_eighth: tuple[int, int]
    refine_quarter: tuple[int, int]
    synthesis: tuple[int, int]


SIZES = {
    "fast": NetworkSize((32, 1), (64, 1), (64, 2), (96, 2), (64, 2), (32, 2)),
    "fine": NetworkSize((64, 1), (128, 1), (128, 3), (128, 4), (128, 3), (64, 3)),
}
