"""The start of a result that browsers cannot play, such as ProRes or a folder of images, as a video that they can."""

import base64
import io
from collections.abc import Iterator
from fractions import Fraction

import av

from dain.app.workers import Event
from dain.cancellation import check_cancelled
from dain.compare.views import Display
from dain.notices import Notices
from dain.options import Settings

from .describing import length_of
from .sources import checked_inputs, open_clip

_SECONDS, _MAX_FRAMES, _LONGEST_SIDE = Fraction(10), 1200, 960
_TICK = Fraction(1, 90_000)


def playable_copy(inputs: list[str], rate: str) -> Iterator[Event]:
    found, quiet = checked_inputs(inputs), Notices(quiet=True)
    source = open_clip(found, Settings(input_fps=Fraction(rate) if found.kind == "images" else None), quiet)
    seconds = min(length_of(source), _SECONDS, _MAX_FRAMES / source.clock.rate)
    display = Display(source.picture)
    width, height = (max(2, side - side % 2) for side in display.size(_LONGEST_SIDE))
    with av.open(file := io.BytesIO(), "w", "mp4") as container:
        stream = container.add_stream("libx264", options={"preset": "ultrafast", "crf": "20"})
        assert isinstance(stream, av.VideoStream)
        stream.width, stream.height, stream.pix_fmt, stream.codec_context.time_base = width, height, "yuv420p", _TICK
        stream.codec_context.colorspace = av.video.reformatter.Colorspace.ITU601  # As PyAV converts RGB.
        for frame in source.frames(source.first, quiet):
            check_cancelled()
            if (time := frame.time - source.first) >= seconds:
                break
            picture = av.VideoFrame.from_ndarray(display.frame(frame.picture, (width, height)), "rgb24")
            picture.pts, picture.time_base = round(time / _TICK), _TICK
            container.mux(stream.encode(picture))
            yield {"share": float(time / seconds)}
        container.mux(stream.encode())
    video = f"data:video/mp4;base64,{base64.b64encode(file.getvalue()).decode()}"
    yield {"video": video, "seconds": float(seconds), "isWhole": seconds == length_of(source)}
