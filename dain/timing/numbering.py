"""Which source frames an output frame needs, where frames have numbers and lengths but no times."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

# The source frames that can affect an output frame, counted from the one that shows at its time. They are the
# four of a window, and one more on each side, which tells whether a zoom in the window is a cut.
NEIGHBOURS = range(-2, 4)


@dataclass(frozen=True)
class Numbering:
    """Maps output frame numbers to source frame numbers. It ignores times, so a varying rate stays varying."""

    source_frames: int
    ratio: Fraction  # Output frames for each source frame.

    @property
    def frames(self) -> int:
        """The number of output frames. As in `Timeline.slots`, the last counts only if at least half of it fits."""
        return max(1, math.floor(self.source_frames * self.ratio + Fraction(1, 2)))

    def source_of(self, number: int) -> int:
        """The source frame that shows when this output frame begins."""
        return number * self.ratio.denominator // self.ratio.numerator

    def offset_in_source(self, number: int) -> Fraction:
        """How much of its source frame has passed when this output frame begins, from 0 to 1."""
        return Fraction(number * self.ratio.denominator % self.ratio.numerator, self.ratio.numerator)

    def outputs_of(self, source: int) -> range:
        """The output frames that begin in a source frame."""
        return range(math.ceil(source * self.ratio), min(math.ceil((source + 1) * self.ratio), self.frames))

    def neighbours(self, source: int) -> range:
        return range(max(0, source + NEIGHBOURS.start), min(source + NEIGHBOURS.stop, self.source_frames))

    def duration(self, number: int, lengths: Sequence[Fraction]) -> Fraction:
        """How long an output frame lasts.

        `lengths` are those of its source frame and the following ones. The last of them is used for any beyond.
        """
        start = self.offset_in_source(number)
        end = start + 1 / self.ratio
        edges = [start, *(min(Fraction(edge), end) for edge in range(1, len(lengths))), end]
        pieces = zip(itertools.pairwise(edges), lengths, strict=True)
        return sum(((right - left) * length for (left, right), length in pieces), Fraction(0))
