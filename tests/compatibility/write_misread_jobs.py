"""Made the files in misread_by_0_1/. Run it in that folder, with the path of a checkout of commit 7de22c7."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.pipeline.doubles import pan
from tests.video.clips import write_clip
from tests.video.field_coding import write_fields
from tests.video.reading.test_clocks import recording, retimed, with_still
from tests.video.reading.test_container_tags import HLG, tagged_outside, with_clean_aperture

SHORT, LOSSLESS = {"segment_seconds": 0.1}, {"segment_seconds": 0.1, "lossless": True}
# Each output's source and options, and how many segments are finished when its job stops.
JOBS = {
    "cropped.mkv": ("cropped.mov", LOSSLESS, 2),
    "tagged.mp4": ("tagged.mov", SHORT, 2),
    "tagged.mkv": ("tagged.mov", LOSSLESS, 2),
    "fields.mp4": ("fields.ts", SHORT, 2),
    "fields60.mkv": ("fields.ts", LOSSLESS | {"fps": 60}, 2),
    "joined.mkv": ("joined.ts", LOSSLESS | {"allow_damage": True}, 1),
    "reordered.mkv": ("wrapped.mp4", LOSSLESS | {"allow_damage": True}, 1),
    "still.y4m": ("still.mkv", SHORT, 1),
    "fraction.mkv": ("still.mkv", LOSSLESS | {"factor": 2.5}, 1),
    "start.mkv": ("still.mkv", LOSSLESS | {"start": 1}, 1),
    "end.mkv": ("still.mkv", LOSSLESS | {"end": 1}, 4),
    "hevc.mp4": ("still.mkv", SHORT | {"codec": "hevc"}, 1),
}
BEGIN = """
import contextlib, json, pathlib, dain
from tests.pipeline.doubles import CrossFade
def replace(path, target, replace=pathlib.Path.replace):
    replace(path, target)
    if target.name == f"{count - 1:06}.segment":
        raise KeyboardInterrupt
pathlib.Path.replace = replace
for output, (source, options, count) in json.loads(pathlib.Path("jobs.json").read_text()).items():
    with contextlib.suppress(KeyboardInterrupt):
        dain.interpolate_video(source, output, model=CrossFade(), **options)
"""

with_clean_aperture(write_clip(Path("cropped.mov"), pan(8, 32, 24)), 24, 16, right=0, down=0)
tagged_outside(write_clip(Path("_.mov"), pan(8, 32, 24), "prores_ks", "yuv422p10le"), "tagged.mov", **HLG)
write_fields("fields.ts", 8)
Path("joined.ts").write_bytes(b"".join(recording(Path("_.ts"), start, start).read_bytes() for start in (5, 0)))
retimed(write_clip(Path("_.mp4"), pan(10, 32, 24), rate=25), "wrapped.mp4", lambda index: (index, index))
with_still(Path("still.mkv"), 3, moving=7, sound=False)
Path("jobs.json").write_text("{\n" + ",\n".join(json.dumps({key: job})[1:-1] for key, job in JOBS.items()) + "\n}\n")
subprocess.run([sys.executable, "-c", BEGIN], env=os.environ | {"PYTHONPATH": sys.argv[1]}, check=True)
for path in [*Path().glob("*/lock"), *Path().glob("_.*")]:
    path.unlink()
