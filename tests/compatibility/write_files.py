"""Made the files in written_by_0_1/. Run it in that folder, with PYTHONPATH set to a checkout of commit 7de22c7."""

import contextlib
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import dain
from tests.pipeline.doubles import CrossFade, pan
from tests.video.clips import write_clip


class Curved(CrossFade):
    """A job knows a model of the user's by its class's name and its weights, so this stands for today's double."""


def begin(source, output, **options):
    def stop(_):
        if len(list(Path(f"{output}.dain-job").glob("*.segment"))) == 2:
            raise InterruptedError

    with contextlib.suppress(InterruptedError, dain.DainError):
        dain.interpolate_video(source, output, progress=stop, device="cpu", **options)


write_clip("in.mp4", pan(10, 32, 24))
write_clip("interlaced.mkv", pan(10, 32, 24), options={"x264-params": "tff=1"})
for name in ("fast", "fine", "splat"):
    begin("in.mp4", f"{name}.mp4", model=name, segment_seconds=0.1)
begin("in.mp4", "own.mkv", model=Curved(), fps=60, lossless=True, segment_seconds=0.1)
begin("interlaced.mkv", "deinterlaced.mkv", model=Curved(), lossless=True, segment_seconds=0.1)
write_clip("paused.mkv", pan(10, 32, 24), times=[Fraction(tick, 25) for tick in (*range(8), 20, 21, 22)])
begin("paused.mkv", "slowed.mkv", model=Curved(), slow=2.5, lossless=True, segment_seconds=0.1)
dain.interpolate_video("in.mp4", "own.whole.mkv", model=Curved(), fps=60, lossless=True)
for name, arguments in (("single", ["-o", "done.mp4"]), ("batch", ["missing.mp4", "-o", "done/"])):
    command = [sys.executable, "-m", "dain", "interpolate", "in.mp4", *arguments, "--json", "--device", "cpu"]
    Path(f"{name}.json").write_bytes(subprocess.run(command, stdout=subprocess.PIPE).stdout)
for path in [*Path().glob("*/lock"), Path("done.mp4"), *Path("done").iterdir()]:
    path.unlink()
Path("done").rmdir()
