"""A sequence of DPX images as the input. Their codes, which are often logarithmic, are interpolated as they are."""

import dataclasses
from pathlib import Path

from dain.errors import InputError
from dain.media.formats import dpx
from dain.media.picture import LIMITED_RANGE, LINEAR_TRANSFER, UNSPECIFIED
from dain.media.planes import layout_of, working_layout
from dain.media.read.video.conform import Conformer
from dain.media.timecode import Timecode
from dain.notices import Notices
from dain.options import check_size

from .image_source import ImageSource, Reader, common_format, decode_image

_WITH_ALPHA = (51, 52, 101, 103)
_DIRECTIONS = {1: (-1, 1), 2: (1, -1), 3: (-1, -1)}  # Across and down, by the header's orientation.
_KEPT_FIELDS = (
    *("project", "copyright", "device", "device_serial"),
    *("black_code", "black_density", "white_code", "white_density", "transfer", "colorimetry", "gamma"),
)


class DpxSource(ImageSource):
    def _stated_rate(self, path: Path) -> float | None:
        header = _read(path)
        return next((rate for name in ("film_rate", "video_rate") if (rate := header.get(name, 0)) > 0), None)

    def _reader(self, notices: Notices) -> Reader:
        conformer = Conformer(self.picture)
        return lambda index: conformer.planes(decode_image(self.files[index], "dpx"))

    def _survey(self, notices: Notices) -> None:
        header, first_of_kind = _read(self.files[self._indices[0]]), dict[tuple[int, int], Path]()
        for path in (self.files[index] for index in self._indices):
            other = _read(path)
            check_size(*(size := (other["width"], other["height"])), path)
            self._check_same_size(path, size, (header["width"], header["height"]))
            first_of_kind.setdefault((other["descriptor"], other["bits"]), path)
        frame, *others = (decode_image(path, "dpx") for path in first_of_kind.values())
        picture = common_format([frame, *others], any(descriptor in _WITH_ALPHA for descriptor, _ in first_of_kind))
        if layout_of(frame.format.name).depth > 16:
            notices.add(f"converted {frame.format.name} samples to 16 bits")
        if frame.color_range == LIMITED_RANGE and working_layout(frame.format.name).family != "yuv":
            picture = dataclasses.replace(picture, range=LIMITED_RANGE)
        if picture.transfer == LINEAR_TRANSFER:  # Most programs that write this mean only that it is not log.
            picture = dataclasses.replace(picture, transfer=UNSPECIFIED)
        if directions := _DIRECTIONS.get(header["orientation"]):
            across, down = (direction << 16 for direction in directions)
            picture = dataclasses.replace(picture, display_matrix=(across, 0, 0, 0, down, 0, 0, 0, 1 << 30))
        self.codec_name, self.picture = "dpx", picture
        is_same_coding = header["bits"] == picture.layout.depth and working_layout(frame.format.name).family != "yuv"
        kept = (name for name in _KEPT_FIELDS if name in header and (is_same_coding or not name.endswith("_code")))
        self.image_header = {name: header[name] for name in kept}
        self.timecode = Timecode.unpack(header.get("timecode", dpx.UNDEFINED), self.clock.rate)
        self.reel = header["device"].split(b"\0")[0].strip(b"\xff ").decode(errors="replace") or None


def _read(path: Path) -> dpx.Header:
    try:
        with path.open("rb") as file:
            return dpx.read_header(file.read(dpx.HEADER_BYTES))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error
