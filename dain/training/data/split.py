"""Sets footage aside for validation."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from fnmatch import fnmatchcase

from dain.errors import InputError
from dain.training.data.clips import Clip, Triplet, read_triplets

_ENOUGH_GROUPS = 5
_VALIDATION_TRIPLETS = 120
_VALIDATION_BYTES = 1 << 30


def split_clips(clips: Sequence[Clip], patterns: Sequence[str]) -> tuple[list[Clip], list[Clip]]:
    """Training and validation clips. Without name patterns, about a tenth is held out."""
    for pattern in patterns:
        if not any(_matches(clip, pattern) for clip in clips):
            raise InputError(f"--hold-out {pattern!r} matches no video or folder name")
    groups = list(dict.fromkeys(clip.group for clip in clips))
    if patterns:
        held = {clip.group for clip in clips if any(_matches(clip, pattern) for pattern in patterns)}
    elif len(groups) >= _ENOUGH_GROUPS or all(clip.frames < 6 for clip in clips):
        held = set(groups[::-10])
    else:
        return _split_off_endings(clips)
    training = [clip for clip in clips if clip.group not in held]
    if not training:
        raise InputError("no footage is left to train on once some is held out; add more, or pass --validation")
    return training, [clip for clip in clips if clip.group in held]


def _matches(clip: Clip, pattern: str) -> bool:
    return fnmatchcase(clip.path.name, pattern) or fnmatchcase(clip.group.name, pattern)


def _split_off_endings(clips: Sequence[Clip]) -> tuple[list[Clip], list[Clip]]:
    training, validation = [], []
    for clip in clips:
        boundary = clip.stop if clip.frames < 6 else clip.stop - max(3, clip.frames // 10)
        training.append(replace(clip, stop=boundary))
        if boundary < clip.stop:
            validation.append(replace(clip, start=boundary))
    return training, validation


def validation_triplets(clips: Sequence[Clip]) -> list[Triplet]:
    """Evenly spread triplets, few enough to score quickly and to keep in memory."""
    pieces = [piece for clip in clips for piece in clip.pieces(4)]
    affordable = _VALIDATION_BYTES // (3 * max(piece.frame_bytes for piece in pieces))
    count = min(len(pieces), _VALIDATION_TRIPLETS, max(affordable, 1))
    chosen = [pieces[index * len(pieces) // count] for index in range(count)]
    with ThreadPoolExecutor(8) as threads:
        found = threads.map(lambda piece: next(read_triplets(piece), None), chosen)
        triplets = [triplet for triplet in found if triplet is not None]
    if not triplets:
        raise InputError("the validation footage has only cuts and repeated frames; pass --validation or --hold-out")
    return triplets
