import av
import numpy as np
import pytest


@pytest.fixture(scope="session")
def write_clip():
    def write(path, frames, rate, rotation=0):
        """Grey levels make flat frames, whose brightness then tells which one is on the screen."""
        frames = [np.full((48, 64, 3), frame, np.uint8) if np.isscalar(frame) else frame for frame in frames]
        with av.open(f"file:{path}", "w") as container:
            stream = container.add_stream("libx264rgb", rate, options={"qp": "0", "preset": "ultrafast"})
            context = stream.codec_context
            context.height, context.width, context.pix_fmt = *frames[0].shape[:2], "rgb24"
            if rotation:
                stream.set_display_rotation(rotation)
            for frame in frames:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
            container.mux(stream.encode())
        return path

    return write
