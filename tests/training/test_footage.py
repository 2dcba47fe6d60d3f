"""Finding, reading, splitting and streaming footage."""

import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from dain.errors import InputError
from dain.training.data.clips import read_frames, read_image, read_shots, read_triplets
from dain.training.data.discovery import find_clips
from dain.training.data.pool import FramePool, plan_shards
from dain.training.data.split import split_clips
from tests.video.clips import interpolate, write_clip


@pytest.fixture
def vimeo(tmp_path, write_triplet):
    for name in ("00001/0001", "00001/0002", "00002/0001"):
        write_triplet(tmp_path / "sequences" / name)
    (tmp_path / "tri_trainlist.txt").write_text("00001/0001\n00001/0002\n")
    (tmp_path / "tri_testlist.txt").write_text("00002/0001\n")
    return tmp_path


def names(clips):
    return ["/".join(clip.path.parts[-2:]) for clip in clips]


def test_vimeo_keeps_its_test_list_out_of_training(vimeo):
    assert names(find_clips([vimeo], "train")) == ["00001/0001", "00001/0002"]
    assert names(find_clips([vimeo], "test")) == ["00002/0001"]


@pytest.mark.parametrize(
    "content",
    [
        b"00001/0001\r\n00001/0002\r\n",
        b"00001/0001\r00001/0002",
        b"\xef\xbb\xbf00001/0001\n00001/0002",
        b"\n00001/0001 \n\n\t\n00001/0002\n\n",
        b"00001\\0001\n00001\\0002\\\n",
        b'# clips\n"00001/0001"\n00001/0002\n',
        "00001/0001\r\n00001/0002\r\n".encode("utf-16"),
    ],
)
def test_untidy_list_files_read_like_clean_ones(vimeo, content):
    (vimeo / "tri_trainlist.txt").write_bytes(content)
    assert names(find_clips([vimeo], "train")) == ["00001/0001", "00001/0002"]


def test_a_wrong_list_entry_is_named_with_its_line(vimeo):
    (vimeo / "tri_trainlist.txt").write_text("00001/0001\n\n00009/0001\n")
    with pytest.raises(InputError, match=r"line 3.*00009/0001"):
        find_clips([vimeo], "train")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.unlink(), "needs three images"),
        (lambda path: path.write_bytes(b""), "im2.png is damaged"),
        (lambda path: path.write_bytes(b"not a picture"), "im2.png is damaged"),
        (lambda path: cv2.imwrite(str(path), np.zeros((9, 8, 3), np.uint8)), "im2.png is 8x9"),
    ],
)
def test_a_broken_triplet_is_named(triplets, damage, cause):
    damage(triplets / "4" / "im2.png")
    with pytest.raises(InputError, match=cause) as error:
        [list(read_triplets(clip)) for clip in find_clips([triplets], "train")]
    assert str(triplets / "4") in str(error.value)


def test_cuts_and_repeats_stay_out_of_triplets(tmp_path, pan, write_video):
    first, second = pan(1, 5, 160, 96), pan(2, 4, 160, 96)
    video = write_video(tmp_path / "take1:b.mkv", [*first[:3], first[2], *first[3:], *second])
    (clip,) = find_clips([video], "train")
    assert [shot.numbers for shot in read_shots(clip)] == [[0, 1, 2, 4, 5], [6, 7, 8, 9]]


def test_a_long_video_gives_every_triplet_once(tmp_path, pan, write_video):
    frames = pan(3, 60)
    (clip,) = find_clips([write_video(tmp_path / "long.mkv", frames)], "test")
    middles = [triplet.middle[..., ::-1] for triplet in read_triplets(clip)]
    assert np.array_equal(middles, frames[1:-1])


def test_validation_shares_no_frame_with_training(tmp_path, triplets, pan, write_video):
    (training,), (validation,) = split_clips(find_clips([write_video(tmp_path / "one.mkv", pan(0, 40))], "train"), [])
    assert (training.start, training.stop, validation.start, validation.stop) == (0, 36, 36, 40)
    training, validation = split_clips(find_clips([triplets], "train"), ["[12]"])
    assert [[clip.path.name for clip in part] for part in (training, validation)] == [list("0345"), list("12")]
    with pytest.raises(InputError, match="matches no"):
        split_clips(training, ["7"])


def test_footage_larger_than_the_pool_streams_through_it(triplets):
    clips = find_clips([triplets], "train")
    capacity = 6 * clips[0].frame_bytes
    pool = FramePool(plan_shards(clips, capacity, seed=0), torch.device("cpu"), real_per_step=1)
    assert pool.pixels.numel() <= capacity
    seen = set()
    for step in range(30):
        pool.prepare(step)
        for _, middle, _, height, width in pool.triplets[: pool.triplet_count].tolist():
            seen.add(pool.pixels[middle : middle + height * width].numpy().tobytes())
    pool.close()
    assert seen == {triplet.middle.tobytes() for clip in clips for triplet in read_triplets(clip)}


def test_a_video_has_the_colours_and_the_rotation_that_a_job_gives_it(tmp_path):
    def upright(container):
        container.streams.video[0].set_display_rotation(90)
        return []

    video = write_clip(tmp_path / "in.mp4", 5, tracks=upright, colorspace=1)
    (clip,) = find_clips([video], "train")
    images = sorted(interpolate(video, tmp_path / "images", factor=1).output.iterdir())
    assert (clip.width, clip.height) == (48, 64)
    assert np.array_equal(read_frames(replace(clip, start=2)), [read_image(image) for image in images[2:]])


def test_images_are_read_without_pyav(triplets):
    program = (
        "import sys, pathlib; sys.modules['av'] = None\n"
        "from dain.training.data import clips, discovery\n"
        "assert len(clips.read_frames(discovery.find_clips([pathlib.Path(sys.argv[1])], 'train')[0])) == 3"
    )
    subprocess.run([sys.executable, "-c", program, triplets], check=True)
