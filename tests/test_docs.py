"""Runs the examples in the docs: `python` blocks, and the `$` lines of `console` blocks."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "weights" / "README.md"]


def examples(page):
    """The page's examples in order, as Python statements."""
    statements = []
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S):
        if language == "python":
            statements.append(block)
        elif language == "console":
            statements += map(as_statement, re.findall(r"^\$ (.*)", block.replace("\\\n", ""), re.M))
    return statements


def as_statement(command):
    """A plain `dain` command needs no shell, and so need not import torch again."""
    if re.fullmatch(r"dain [\w ./=,:%-]+", command):
        return f"assert __import__('dain.cli').cli.main({command.split()[1:]}) == 0, {command!r}"
    return f"__import__('subprocess').run(['bash', '-o', 'pipefail', '-ec', {command!r}], check=True)"


def write_tiny_clip(path):
    with av.open(ROOT / "examples" / "bunny.mp4") as source, av.open(path, "w") as target:
        video = target.add_stream("libx264", 24, width=96, height=54)
        sound = target.add_stream("aac", 48000, layout="mono")
        for index, frame in zip(range(24), source.decode(video=0), strict=False):
            small = av.VideoFrame.from_ndarray(frame.to_ndarray(width=96, height=54, format="rgb24"))
            small.pts = index
            target.mux(video.encode(small))
        tone = av.AudioFrame.from_ndarray(np.sin(np.arange(48000, dtype=np.float32) / 20)[None], "fltp", "mono")
        tone.sample_rate, tone.pts = 48000, 0
        target.mux([*sound.encode(tone), *video.encode(), *sound.encode()])


def write_photos(folder):
    (folder / "shots").mkdir()
    with av.open(folder / "in.mp4") as clip:
        photos = [frame.to_image() for frame in clip.decode(video=0)][::4]
    names = ["a.jpg", "b.jpg", *(f"shots/{number}.jpg" for number in range(4))]
    for photo, name in zip(photos, names, strict=True):
        photo.save(folder / name)


@pytest.mark.posix
@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    commands, scratch = tmp_path / "bin", tmp_path / "scratch"
    for folder in (commands, scratch):
        folder.mkdir()
    (commands / "dain").write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m dain "$@"\n')
    (commands / "dain").chmod(0o755)
    write_tiny_clip(scratch / "in.mp4")
    write_photos(scratch)
    Image.fromarray(np.tile(np.arange(96) < 20, (54, 1))).save(scratch / "mask.png")
    environment = os.environ | {"PYTHONPATH": str(ROOT), "PATH": f"{commands}{os.pathsep}{os.environ['PATH']}"}
    result = subprocess.run(
        [sys.executable, "-c", "\n".join(examples(page))], cwd=scratch, env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


@pytest.mark.parametrize("name", ["CONTRIBUTING.md", "docs/architecture.md"])
def test_the_paths_that_guide_contributors_exist(name):
    folders = "dain|dain_ops|models|tests|benchmarks|weights|.ci"
    paths = re.findall(rf"`((?:{folders})/[\w/.]*)`", (ROOT / name).read_text(encoding="utf-8"))
    assert paths
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_readmes_animation_can_be_made_again(tmp_path):
    command = [sys.executable, "benchmarks/before_after.py", "examples/bunny.mp4", tmp_path / "slow.webp"]
    subprocess.run([*command, "--start", "1", "--end", "1.125", "--factor", "2"], cwd=ROOT, check=True)
    with Image.open(tmp_path / "slow.webp") as made, Image.open(ROOT / "docs" / "before-after.webp") as shown:
        assert (made.size, made.n_frames) == (shown.size, 4)  # Three source frames have two gaps.
