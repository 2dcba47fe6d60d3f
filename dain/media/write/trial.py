"""Proves an output before its first frame is computed, by writing and closing a short one with every track."""

import contextlib
import io

import av
import numpy as np

from dain.errors import DainError, InputError
from dain.media.extent import read_extents
from dain.media.ffmpeg import captured_log, error_cause
from dain.media.planes import new_frame
from dain.media.source import Source
from dain.notices import Notices
from dain.options import Settings
from dain.timing.timeline import Slot

from .file_muxers import open_muxer
from .muxer import OutputPlan
from .text.timecode_tags import timecode_fault
from .track_methods import MethodChooser, trial_part
from .tracks import Part
from .video.encoder import Encoder
from .video.encoding import Encoding

_TRIAL_FRAMES = 2


def prove_output(
    source: Source, encoding: Encoding, part: Part, settings: Settings, is_piped: bool = False
) -> OutputPlan:
    """Raises InputError, with the cause, for an output that cannot be written."""
    plan = OutputPlan(source, encoding, part, {}, is_live=settings.live)
    with contextlib.ExitStack() as stack:
        if samples := source.open_samples():
            stack.callback(samples.close)
            chooser = MethodChooser(samples, source, encoding.container, part, settings)
            plan = plan._replace(methods=chooser.choose() | chooser.further_videos(is_piped))
            sound = [packet for packet in samples.until(None) if packet.stream.type == "audio"]
            part = trial_part(part, sound)
        log = stack.enter_context(captured_log())
        try:
            if encoding.container.muxer is None:
                _encode(plan, encoding.new_context())
                return plan
            file = io.BytesIO()
            muxer = open_muxer(file, plan._replace(part=part), samples, Notices(quiet=True))
            stack.callback(muxer.close)
            for packet in _encode(plan, muxer.context):
                muxer.write(packet)
            muxer.finish()
            file.seek(0)
            if [extent.count for extent in read_extents(file, encoding.container)[:1]] != [_TRIAL_FRAMES]:
                raise DainError("its frames cannot be read back")
            file.seek(0)
            if fault := timecode_fault(file, source, encoding):
                raise DainError(fault)
        except InputError:
            raise
        except (av.FFmpegError, DainError) as error:
            what = f"{encoding.codec} in {encoding.container.label}"
            raise InputError(f"cannot write {what}: {error_cause(log, error)}") from error
    return plan


def _encode(plan: OutputPlan, context: av.VideoCodecContext) -> list[av.Packet]:
    picture, step = plan.source.picture, 1 / plan.encoding.pacing.rate
    step = min(step, plan.encoding.container.longest_frame(plan.encoding.pacing.time_base) or step)
    encoder = Encoder(plan.encoding, picture, context, Notices(quiet=True))
    blank = [np.zeros((), picture.layout.dtype)] * len(picture.plane_shapes)
    slots = [Slot(index * step, step, index * step) for index in range(_TRIAL_FRAMES)]
    return [*(packet for slot in slots for packet in encoder.encode(new_frame(picture, blank), slot)), *encoder.flush()]
