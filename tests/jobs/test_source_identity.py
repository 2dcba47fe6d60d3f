"""A job must know its source again after an upgrade of PyAV."""

import av
import pytest

from dain.media.read.video.frame_times import header_to_hash
from tests.video.clips import write_clip


@pytest.mark.parametrize(
    ("name", "options", "start"),
    [
        ("gathered.ts", {}, "00000167"),
        ("gathered.avi", {}, "00000167"),
        ("stored.avi", {"flags": "+global_header"}, "0000000167"),
    ],
)
def test_the_header_is_hashed_as_ffmpeg_8_gives_it(tmp_path, name, options, start):
    with av.open(write_clip(tmp_path / name, options=options)) as container:
        header = header_to_hash(container, container.streams.video[0])
    assert header.startswith(bytes.fromhex(start))
    assert header.count(bytes.fromhex("0000000168")) == 1 and bytes.fromhex("000000000168") not in header
