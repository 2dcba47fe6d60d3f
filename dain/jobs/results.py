"""What a job reports, while it runs and when it is done."""

import dataclasses
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Any, Literal

from dain.errors import DainError

REPORT_VERSION = 1

Phase = Literal["starting", "scanning", "loading", "rendering", "joining", "checking", "publishing"]


@dataclass(frozen=True)
class Progress:
    """How far the job on one input has come. `frames_total` may be a frame or two off, and is None for a pipe."""

    input: str
    frames_done: int
    frames_total: int | None
    phase: Phase = "rendering"
    seconds_left: float | None = None  # Of rendering. None until there is a speed to go by.


@dataclass(frozen=True)
class Notice:
    """Something that the job converted, dropped or passed over."""

    input: str
    text: str


@dataclass
class Tally:
    """The counts of a job, or of one segment."""

    frames_in: int = 0
    frames_out: int = 0
    frames_generated: int = 0
    repeats: int = 0
    duration_seconds: float = 0
    cuts: list[float] = field(default_factory=list)

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(**{name: value + getattr(other, name) for name, value in vars(self).items()})


@dataclass(frozen=True)
class Result:
    input: str
    output: Path | None  # None for standard output, or a file object.
    frames_in: int
    frames_out: int
    frames_generated: int  # By the network. The rest are source frames, some of them held.
    input_fps: Fraction  # Both rates are averages where the rate varies.
    output_fps: Fraction
    duration_seconds: float  # Of the output's video.
    cuts: tuple[float, ...]  # When each new shot starts, in seconds of the input.
    repeats: int  # Source frames that `dedup` replaced.
    notices: tuple[str, ...]  # Anything converted, dropped or worth knowing.
    codec: str
    pixel_format: str
    device: str
    segments: int
    segments_resumed: int
    elapsed_seconds: float

    def to_json(self) -> dict[str, Any]:
        fields = dataclasses.asdict(self)
        texts = {name: str(value) for name, value in fields.items() if isinstance(value, Fraction | Path)}
        return {"version": REPORT_VERSION, **fields, **texts}


@dataclass(frozen=True)
class BatchItem:
    """One input of a batch. With neither a result nor an error, it was skipped."""

    input: Path
    output: Path
    result: Result | None = None
    error: DainError | None = None
    reason: str | None = None  # Why it was skipped.

    @property
    def status(self) -> Literal["done", "skipped", "failed"]:
        return "done" if self.result else "failed" if self.error else "skipped"

    def to_json(self) -> dict[str, Any]:
        return {
            "input": str(self.input),
            "output": str(self.output),
            "status": self.status,
            "result": self.result and self.result.to_json(),
            "error": self.error and str(self.error),
            "reason": self.reason,
        }
