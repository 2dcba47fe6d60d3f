"""Keeps footage on the training device, and streams it through in shards when it does not all fit."""

import random
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import torch
from torch import Tensor

from dain.errors import InputError
from dain.training.data.clips import Clip, Shot, read_shots
from dain.training.data.flat_pictures import FlatPictures

_PIECE_FRAMES = 48
_FEWEST_STEPS_PER_SHARD = 8
# Frames from a triplet's first to its middle, and on to its last. A sample is reversed half of the time, so these give
# t = 1/2, 1/3, 2/3, 1/4 and 3/4. A wider gap has more motion, but also more bend, so it is drawn less often.
_GAPS = (*4 * [(1, 1)], *2 * [(2, 2)], (1, 2), (1, 3))


def plan_shards(clips: Sequence[Clip], capacity_bytes: int, seed: int) -> list[list[Clip]]:
    """Shuffles the footage into shards that each fit. The plan depends on nothing else, so a resumed run repeats it."""
    pieces: list[Clip] = []
    for clip in clips:
        if 3 * clip.frame_bytes > capacity_bytes:
            raise InputError(f"three frames of {clip.path} do not fit in the pool; raise --pool-gigabytes")
        pieces += clip.pieces(max(3, min(_PIECE_FRAMES, capacity_bytes // 4 // clip.frame_bytes)))
    random.Random(seed).shuffle(pieces)
    # Shards of equal size, because each gets the same number of steps.
    total = _bytes(pieces)
    even_share = total / -(-total // capacity_bytes)
    shards: list[list[Clip]] = [[]]
    used = 0
    for piece in pieces:
        if used >= even_share or used + _bytes([piece]) > capacity_bytes:
            shards.append([])
            used = 0
        shards[-1].append(piece)
        used += _bytes([piece])
    return shards


def _bytes(clips: Sequence[Clip]) -> int:
    return sum(clip.frames * clip.frame_bytes for clip in clips)


def _read_shard(shard: Sequence[Clip]) -> list[Shot]:
    with ThreadPoolExecutor(max(2, torch.get_num_threads())) as threads:
        return [shot for shots in threads.map(read_shots, shard) for shot in shots]


class FramePool(FlatPictures):
    """Its tensors never move, so a CUDA graph can sample from them."""

    def __init__(
        self, shards: list[list[Clip]], device: torch.device, real_per_step: int, first_shard: int = 0
    ) -> None:
        self._shards = shards
        self._first_shard = first_shard
        most_frames = max(sum(piece.frames for piece in shard) for shard in shards)
        self._steps_per_shard = max(_FEWEST_STEPS_PER_SHARD, most_frames // 3 // max(real_per_step, 1))
        self.pixels = torch.empty(max(map(_bytes, shards)) // 3, 3, dtype=torch.uint8, device=device)
        # Each row holds the offsets of three frames in `pixels`, then their height and width.
        self.triplets = torch.zeros(len(_GAPS) * most_frames, 5, dtype=torch.int64, device=device)
        self.triplet_count = torch.zeros((), dtype=torch.int64, device=device)
        self._turn: int | None = None
        self._reader = ThreadPoolExecutor(1)
        self._ahead: dict[int, Future[list[Shot]]] = {}

    def prepare(self, step: int) -> None:
        """Loads the shard that this step draws from, and starts reading the next."""
        streaming = len(self._shards) > 1
        turn = self._first_shard + step // self._steps_per_shard if streaming else 0
        if turn == self._turn:
            return
        # A shard of nothing but cuts and repeats passes its turn on.
        for candidate in range(turn, turn + len(self._shards)):
            if shots := self._reading(candidate).result():
                break
        else:
            raise InputError("the training footage has only cuts and repeated frames")
        self._ahead = {turn + 1: self._reading(turn + 1)} if streaming else {}
        self._fill(shots)
        self._turn = turn

    def _reading(self, turn: int) -> Future[list[Shot]]:
        return self._ahead.get(turn) or self._reader.submit(_read_shard, self._shards[turn % len(self._shards)])

    def _fill(self, shots: list[Shot]) -> None:
        rows: list[tuple[int, ...]] = []
        end = 0
        for shot in shots:
            height, width = shot.frames[0].shape[:2]
            area, start = height * width, end
            for frame in shot.frames:
                self.pixels[end : end + area] = torch.from_numpy(frame).view(-1, 3)
                end += area
            for before, after in _GAPS:
                middles = range(start + before * area, end - after * area, area)
                rows += [(at - before * area, at, at + after * area, height, width) for at in middles]
        self.triplets[: len(rows)] = torch.tensor(rows)
        self.triplet_count.fill_(len(rows))

    def close(self) -> None:
        self._reader.shutdown(wait=False, cancel_futures=True)

    def draw_pictures(self, count: int) -> Tensor:
        rows = self.draw(count)
        return torch.cat([rows[:, :1], rows[:, 3:]], 1)

    def draw(self, count: int) -> Tensor:
        """Random rows of `triplets`."""
        return self.triplets[torch.randint(1 << 40, (count,), device=self.pixels.device) % self.triplet_count]
