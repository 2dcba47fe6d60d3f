"""Gives frames the noise of a real file. Strength goes from 0, hardly visible, to 1, as on a streaming site."""

import io
from collections.abc import Callable, Sequence

import cv2

from .textures import Frame


def through_h264(frames: Sequence[Frame], strength: float) -> list[Frame]:
    import av  # Only this codec needs it.

    file, (height, width) = io.BytesIO(), frames[0].shape[:2]
    options = {"crf": f"{14 + 10 * strength:.1f}", "preset": "veryfast", "threads": "1"}
    with av.open(file, "w", format="mp4") as video:
        stream = video.add_stream("libx264", 24, options, width=width, height=height)
        for frame in frames:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        video.mux(stream.encode())
    with av.open(io.BytesIO(file.getvalue())) as video:
        return [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]


def through_jpeg(frames: Sequence[Frame], strength: float) -> list[Frame]:
    quality = [cv2.IMWRITE_JPEG_QUALITY, round(95 - 25 * strength)]
    files = (cv2.imencode(".jpg", cv2.cvtColor(frame, cv2.COLOR_RGB2BGR), quality)[1] for frame in frames)
    return [cv2.cvtColor(cv2.imdecode(file, cv2.IMREAD_COLOR), cv2.COLOR_BGR2RGB) for file in files]


CODECS: dict[str, Callable[[Sequence[Frame], float], list[Frame]]] = {
    "h264": through_h264,
    "jpeg": through_jpeg,
    "none": lambda frames, strength: list(frames),
}
