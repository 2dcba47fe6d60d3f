"""Sweeps container in, video codec, sound codec and layout, container out and timing: `python benchmarks/formats.py`.

Each case must come out right, or be refused before its first frame. The status is 1 if any does neither.
"""

import argparse
import collections
import logging
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from dain import DainError
from tests.video.sweep import judge, write_case


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    logging.getLogger("dain").setLevel(logging.ERROR)
    counts, worst_shift = collections.Counter[str](), 0.0
    for seed in range(arguments.first_seed, arguments.first_seed + arguments.cases):
        with tempfile.TemporaryDirectory() as folder:
            case, source = write_case(seed, Path(folder))
            try:
                verdict = judge(case, source)
                outcome, cause = "refused" if verdict.refusal else "right", verdict.refusal
                worst_shift = max(worst_shift, verdict.shift)
            except (AssertionError, DainError) as error:
                outcome, cause = "wrong", " ".join(str(error).split())
        counts[outcome] += 1
        if cause:
            print(f"{seed} {outcome}: {' '.join(map(str, case))}: {cause}", flush=True)
    print(", ".join(f"{counts[outcome]} {outcome}" for outcome in ("right", "refused", "wrong")))
    print(f"the sound of the right ones is at most {worst_shift * 1000:.1f} ms off")
    return int(counts["wrong"] > 0)


if __name__ == "__main__":
    sys.exit(main())
