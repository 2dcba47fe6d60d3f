"""Score a model on triplets or videos."""

import argparse
import json
from pathlib import Path

from tqdm import tqdm

from dain.errors import InputError
from dain.loading import MODEL_NAMES, load_model
from dain.training.data.clips import read_all_triplets
from dain.training.data.discovery import find_clips
from dain.training.evaluation import mean_scores, score_each


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", nargs="+", type=Path, metavar="DATA", help="videos, folders of triplets or videos, or list files")
    add("--model", default="fast", choices=MODEL_NAMES)
    add("--weights", type=Path, metavar="FILE")
    add("--device", default="auto", help="auto, cpu, mps or cuda:N")
    add("--json", action="store_true", help="print the means and each triplet's scores as JSON")


def run(arguments: argparse.Namespace) -> int:
    clips = find_clips(arguments.data, "test")
    model = load_model(arguments.model, arguments.device, arguments.weights)
    triplets = read_all_triplets(clips)
    most = sum(clip.frames - 2 for clip in clips)
    with tqdm(triplets, total=most, unit="triplet", leave=False, disable=None) as progress:
        results = score_each(model, progress)
    if not results:
        raise InputError("the footage has only cuts and repeated frames")
    mean = mean_scores([scores for _, scores in results])
    if arguments.json:
        each = [{"name": name, **scores._asdict()} for name, scores in results]
        print(json.dumps({"model": arguments.model, "triplets": len(results), **mean._asdict(), "each": each}))
    else:
        print(f"{arguments.model} on {len(results)} triplets: {mean}")
    return 0
