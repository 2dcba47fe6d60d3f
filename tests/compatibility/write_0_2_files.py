"""Made the files in written_by_0_2/. Run it in that folder, with PYTHONPATH set to a checkout of commit ecb6995."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image

import dain
from tests.pipeline.doubles import CrossFade, pan
from tests.video.clips import write_clip

RAMPED = {"ramp": "0=1,0.2=0.5", "shutter": 180, "still_mask": "mask.png", "cut_sensitivity": 2, "curves": False}
# Each output's source and options. Its job stops after two segments.
UNFINISHED = {
    "fast.mp4": ("in.mp4", {"model": "fast"}),
    "fine.mp4": ("in.mp4", {"model": "fine"}),
    "ramped.mkv": ("in.mp4", RAMPED | {"lossless": True, "scale": 1}),
    "part.mkv": ("in.mp4", {"slow": 2.5, "start": 0.05, "end": 0.35, "dedup": True, "lossless": True}),
    "looped.webm": ("in.mp4", {"fps": "59.94", "loop": True, "cuts": False}),
    "rough.mp4": ("in.mp4", {"codec": "av1", "crf": 35}),
    "images": ("in.mp4", {}),
    "fields.mkv": ("interlaced.mkv", {"lossless": True}),
    "scanlines.mkv": ("lines.mkv", {"lossless": True}),
    "scanlines.mp4": ("lines.mkv", {}),
    "quick.mkv": ("quick.gif", {"segment_seconds": 0.02}),
    "master.mkv": ("ffv1.mkv", {}),
}
# Complete and checked, but stopped before they got their names.
FINISHED = {
    "whole.mp4": ("in.mp4", {"model": "fast", "factor": 3}),
    "masked": ("in.mp4", {"still_mask": "mask.png", "end_frame": 2}),
}


def run(output, source, options, stop_at):
    def replace(path, target, replace=Path.replace):
        replace(path, target)
        if target.name == stop_at:
            raise KeyboardInterrupt

    with mock.patch.object(Path, "replace", replace), contextlib.suppress(KeyboardInterrupt):
        dain.interpolate_video(source, output, **{"model": CrossFade(), "device": "cpu"} | options)


write_clip("in.mp4", pan(10, 32, 24))
os.utime("in.mp4", ns=(10**18, 10**18))
write_clip("interlaced.mkv", pan(10, 32, 24), options={"x264-params": "tff=1"})
write_clip("ffv1.mkv", pan(10, 32, 24), "ffv1")
lines = "testsrc2=128x72:r=24,geq=lum='lum(X,Y)*(1-0.3*mod(Y,2))':cb=128:cr=128"
subprocess.run(["ffmpeg", "-v", "error", "-f", "lavfi", "-i", lines, "-frames:v", "10", "lines.mkv"], check=True)
first, *rest = map(Image.fromarray, pan(6, 16, 16))
first.save("quick.gif", save_all=True, append_images=rest, duration=10)
Image.fromarray(np.tri(24, 32, dtype=bool)).save("mask.png")
for output, (source, options) in UNFINISHED.items():
    run(output, source, {"segment_seconds": 0.1} | options, stop_at="000001.segment")
for output, (source, options) in FINISHED.items():
    run(output, source, options, stop_at="finished.json")
Path("jobs.json").write_text(json.dumps({"unfinished": UNFINISHED, "finished": FINISHED}) + "\n")
for name, arguments in (("single", ["-o", "done.mp4"]), ("batch", ["missing.mp4", "-o", "done/"])):
    command = [sys.executable, "-m", "dain", "interpolate", "in.mp4", *arguments, "--json", "--device", "cpu"]
    Path(f"{name}.json").write_bytes(subprocess.run(command, stdout=subprocess.PIPE).stdout)
Path("done").rename("earlier")
for path in [*Path().glob("*/lock"), Path("done.mp4")]:
    path.unlink()
