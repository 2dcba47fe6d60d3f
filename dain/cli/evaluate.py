"""Score a model on triplets or videos."""

import argparse
import json
import statistics
import warnings
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from dain.errors import InputError
from dain.loading import MODEL_NAMES, load_model
from dain.training.data.clips import Clip, read_all_triplets
from dain.training.data.discovery import find_clips
from dain.training.evaluation import Scores, mean_scores, predict_middle, score
from dain.training.lpips import Lpips

_MAX_FACTOR = 16


class _Row(NamedTuple):
    """The scores of one frame, or the means of several."""

    scores: Scores
    lpips: float | None

    def __str__(self) -> str:
        return str(self.scores) if self.lpips is None else f"LPIPS {self.lpips:.4f}, {self.scores}"

    def to_json(self) -> dict[str, float]:
        return self.scores._asdict() | ({} if self.lpips is None else {"lpips": self.lpips})


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", nargs="+", type=Path, metavar="DATA", help="videos, folders of triplets or videos, or list files")
    add("--model", default="fast", choices=MODEL_NAMES)
    add("--weights", type=Path, metavar="FILE")
    add("--factor", type=int, default=2, metavar="N", help="score t = 1/N, 2/N, ... between frames that are N apart")
    add("--lpips", type=Path, metavar="FILE", help="also score LPIPS, with these weights")
    add("--device", default="auto", help="auto, cpu, mps, xpu or cuda:N")
    add("--json", action="store_true", help="print the means and each triplet's scores as JSON")


def _long_enough(clips: list[Clip], factor: int) -> list[Clip]:
    usable = [clip for clip in clips if clip.frames > factor]
    needs = f"--factor {factor} needs {factor + 1} frames in a row"
    if not usable:
        raise InputError(f"{needs}, and the longest clip has {max(clip.frames for clip in clips)}")
    if len(usable) < len(clips):
        warnings.warn(f"left out {len(clips) - len(usable)} of {len(clips)} clips, because {needs}", stacklevel=2)
    return usable


def _mean(rows: list[_Row]) -> _Row:
    distances = [row.lpips for row in rows if row.lpips is not None]
    return _Row(mean_scores([row.scores for row in rows]), statistics.fmean(distances) if distances else None)


def run(arguments: argparse.Namespace) -> int:
    factor = arguments.factor
    if not 2 <= factor <= _MAX_FACTOR:
        raise InputError(f"--factor must be from 2 to {_MAX_FACTOR}, not {factor}")
    clips = _long_enough(find_clips(arguments.data, "test"), factor)
    model = load_model(arguments.model, arguments.device, arguments.weights)
    device = next(model.parameters()).device
    lpips = Lpips(arguments.lpips, device) if arguments.lpips else None
    most = sum(clip.frames - factor for clip in clips) * (factor - 1)
    each, rows_at = [], dict[float, list[_Row]]()
    with tqdm(read_all_triplets(clips, factor), total=most, unit="triplet", leave=False, disable=None) as triplets:
        for triplet in triplets:
            result = predict_middle(model, triplet)
            row = _Row(score(result, triplet, device), lpips(result, triplet.middle)[0] if lpips else None)
            rows_at.setdefault(triplet.t, []).append(row)
            each.append({"name": triplet.name, "t": triplet.t, **row.to_json()})
    if not each:
        raise InputError(f"the footage has no {factor + 1} frames in a row without a cut or a repeated frame")
    mean = _mean([row for rows in rows_at.values() for row in rows])
    if arguments.json:
        by_t = [{"t": t, **_mean(rows).to_json()} for t, rows in rows_at.items()]
        report = {"model": arguments.model, "triplets": len(each), **mean.to_json(), "by_t": by_t, "each": each}
        print(json.dumps(report))
        return 0
    print(f"{arguments.model} on {len(each)} triplets: {mean}")
    if factor > 2:
        print(*(f"  t = {t:.3f}: {_mean(rows)}" for t, rows in rows_at.items()), sep="\n")
    return 0
