"""The output's timecode and reel name."""

from pathlib import Path
from typing import BinaryIO, NamedTuple

from dain.media.containers import MP4, MXF
from dain.media.extent import read_timecode_text
from dain.media.source import Source
from dain.media.timecode import Timecode
from dain.media.write.video.encoding import Encoding
from dain.notices import Notices


class TimecodeTags(NamedTuple):
    timecode: Timecode | None
    reel: str | None

    @property
    def tags(self) -> dict[str, str]:
        """Under FFmpeg's names."""
        return {name: str(value) for name, value in (("timecode", self.timecode), ("reel_name", self.reel)) if value}


def timecode_tags(source: Source, encoding: Encoding, notices: Notices) -> TimecodeTags:
    container, rate = encoding.container, encoding.pacing.rate
    if not container.highest_timecode:
        if dropped := [name for name, value in (("timecode", source.timecode), ("reel name", source.reel)) if value]:
            notices.add(f"dropped the {' and the '.join(dropped)}, which cannot go into {container.label}")
        return TimecodeTags(None, None)
    timecode = source.timecode and source.timecode.at_rate(rate)
    if source.timecode and (timecode is None or timecode.per_second > container.highest_timecode):
        timecode, cannot = None, f"cannot count {float(rate):g} frames a second in {container.label}"
        notices.add(f"dropped the timecode {source.timecode}, which {cannot}")
    elif source.timecode and timecode and source.timecode.drops and not timecode.drops:
        notices.add(f"the timecode starts at {timecode}, and is no longer drop-frame, which {float(rate):g} fps lacks")
    return TimecodeTags(timecode, source.reel)


def timecode_fault(file: Path | BinaryIO, source: Source, encoding: Encoding) -> str | None:
    """Describes the fault, if the written file's timecode is wrong."""
    if planned := timecode_tags(source, encoding, Notices(quiet=True)).timecode:
        found = read_timecode_text(file, encoding.container)
        if str(Timecode.parse(found or "", planned.per_second)) != str(planned):
            return f"its timecode is {found or 'missing'}, not {planned}"
    return None


def tags_whole_file(encoding: Encoding) -> tuple[str, ...]:
    """The tags that this container takes for the file, and not for its video track."""
    return {MXF: ("timecode", "reel_name"), MP4: ("reel_name",)}.get(encoding.container, ())
