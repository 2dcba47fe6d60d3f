"""Made the files in photo_jobs_by_0_2/. Run it in that folder, with the path of a checkout of commit ecb6995."""

import json
import os
import subprocess
import sys
from pathlib import Path

from PIL import Image

from tests.compatibility.test_photo_jobs import restore_dates
from tests.pipeline.doubles import pan
from tests.video.photos.test_photo_clips import ADOBE, profile_with, save

SHORT = {"segment_seconds": 0.04}
# Each output's input and options. Its job stops after the first segment.
JOBS = {
    "pair.mp4": ("pair", SHORT),
    "pair60.mp4": ("pair", SHORT | {"fps": 60}),
    "pair8.mkv": ("pair", SHORT | {"factor": 8, "lossless": True}),
    "paced.mp4": ("pair", SHORT | {"input_fps": 24}),
    "turned.mp4": ("turned", SHORT),
    "odd.mp4": ("odd", SHORT),
    "wide.mp4": ("wide", SHORT),
    "plain.mp4": ("plain", SHORT),
}
BEGIN = """
import contextlib, json, pathlib, dain
from tests.pipeline.doubles import CrossFade
def stop(progress):
    if list(pathlib.Path(output + ".dain-job").glob("*.segment")):
        raise KeyboardInterrupt
for output, (source, options) in json.loads(pathlib.Path("jobs.json").read_text()).items():
    with contextlib.suppress(KeyboardInterrupt):
        dain.interpolate_video(source, output, model=CrossFade(), progress=stop, **options)
"""

for name in ("pair", "turned", "odd", "wide", "plain"):
    Path(name).mkdir()
(upside_down := Image.Exif())[0x0112] = 3
save(Path("pair"), pan(2, 32, 24))
save(Path("turned"), pan(3, 32, 24), "jpg", exif=upside_down)
save(Path("odd"), pan(3, 33, 25), "jpg")
save(Path("wide"), pan(3, 32, 24), "jpg", icc_profile=profile_with(ADOBE))
save(Path("plain"), pan(3, 32, 24), "jpg")
restore_dates()
Path("jobs.json").write_text("{\n" + ",\n".join(json.dumps({key: job})[1:-1] for key, job in JOBS.items()) + "\n}\n")
subprocess.run([sys.executable, "-c", BEGIN], env=os.environ | {"PYTHONPATH": sys.argv[1]}, check=True)
for path in Path().glob("*/lock"):
    path.unlink()
