"""Photos and other everyday images as the input: upright, of one size, and in one colour profile."""

import collections
import contextlib
import dataclasses
import functools
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from dain.cancellation import check_cancelled
from dain.errors import InputError
from dain.media.colour_conversion import ColourSpace
from dain.media.metadata import Metadata
from dain.media.parallel import threads_for
from dain.media.picture import BT709, HDR_TRANSFERS, RGB_MATRIX, SRGB_TRANSFER, Layout, PictureFormat
from dain.media.planes import FilterChain, describe, working_layout
from dain.media.read.video.conform import Conformer
from dain.notices import Notices
from dain.options import Settings, Size, check_file_count

from .image_source import ImageSource, Reader, common_format
from .photo_files import PhotoHeader, decode_photo, read_headers, read_sample
from .profiles import ProfileConverter, is_display_p3

_DISPLAY_P3 = 12  # The code of its primaries.


class PhotoSource(ImageSource):
    full_size: Size  # Before any `resize`.
    _profile: bytes | None  # The ICC profile that all the photos are converted to.

    def __init__(self, name: str, files: list[Path], settings: Settings, notices: Notices) -> None:
        self._headers: list[PhotoHeader] = []
        self._lossless, listed, distinct = settings.lossless, list[Path](), dict[PhotoHeader, PhotoHeader]()
        for path in files:
            check_cancelled()
            headers = read_headers(path)
            self._headers += [distinct.setdefault(header, header) for header in headers]  # Equal ones share memory.
            listed += [path] * len(headers)
            check_file_count(len(listed), name)
        super().__init__(name, listed, settings, notices)
        self.is_pair = len(listed) == self.frame_count == 2

    @property
    def is_from_camera(self) -> bool:
        return all(self._headers[index].is_camera_format for index in self._indices)

    @property
    def _reading_threads(self) -> int:
        return threads_for(*self.full_size)

    def resize(self, size: Size) -> None:
        """Each photo is scaled until it covers this size, and its middle is kept."""
        self.picture = dataclasses.replace(self.picture, width=size[0], height=size[1])

    def use_8_bit_colour(self) -> None:
        """HDR needs its bits, and keeps them."""
        if self.picture.transfer not in HDR_TRANSFERS:
            layout = Layout("rgb", alpha=self.picture.layout.alpha)
            self.picture = dataclasses.replace(self.picture, layout=layout, matrix=RGB_MATRIX)

    def tag_display_p3(self) -> bool:
        """If the profile is Display P3, says so in the picture's tags too, which more players read."""
        if is_tagged := is_display_p3(self._profile) and self.picture.transfer not in HDR_TRANSFERS:
            self.picture = dataclasses.replace(self.picture, primaries=_DISPLAY_P3, transfer=SRGB_TRANSFER)
        return is_tagged

    def convert_to_srgb(self) -> bool:
        """Converts the photos if their profile makes a difference, and says whether it does."""
        if converts := self.picture.transfer not in HDR_TRANSFERS and bool(self._converter(self._profile, None)):
            self._profile, self.metadata = None, Metadata()
            self.picture = dataclasses.replace(self.picture, primaries=BT709, transfer=SRGB_TRANSFER)
        return converts

    def _survey(self, notices: Notices) -> None:
        first_of_kind = {self._headers[index].kind: index for index in reversed(self._indices)}
        indices = sorted(first_of_kind.values())
        frames, profiles = zip(*(read_sample(self.files[at], self._headers[at]) for at in indices), strict=True)
        picture = common_format(frames, any(self._headers[index].has_alpha for index in self._indices))
        spaces = [ColourSpace.of(describe(frame, None)) for frame in frames[1:]]
        if not all(map(ColourSpace.of(picture).looks_like, spaces)):
            self._convert_unless_lossless("the images have different colour tags", "converted them to sRGB", notices)
            picture = PictureFormat(picture.width, picture.height, picture.layout, picture.matrix, picture.range)
        self.picture = self._decoded_format = dataclasses.replace(picture, display_matrix=None)
        self.full_size = self._common_size(notices)
        self.resize(self.full_size)
        self.codec_name, self._profile, self.metadata = (
            self._headers[indices[0]].codec,
            profiles[0],
            Metadata(profiles[0]),
        )
        self._profiles = {self._headers[index].kind: profile for index, profile in zip(indices, profiles, strict=True)}
        for index, profile in zip(indices, profiles, strict=True):
            self._report_other_profile(self.files[index], profile, notices)

    def _common_size(self, notices: Notices) -> Size:
        """The size of most of the images. If there is none, the largest that needs no image enlarged."""
        counts = collections.Counter(self._headers[index].size for index in self._indices)
        size, count = counts.most_common(1)[0]
        if 2 * count <= len(self._indices):
            size = Size(*map(min, zip(*counts, strict=True)))
        if len(counts) > 1:
            odd = next(index for index in self._indices if self._headers[index].size != size)
            difference = f"the images differ in size ({self.files[odd].name} is {self._headers[odd].size})"
            self._convert_unless_lossless(difference, f"scaled and cropped them to {size}", notices)
        return size

    def _convert_unless_lossless(self, difference: str, conversion: str, notices: Notices) -> None:
        if self._lossless:
            raise InputError(f"{difference}, which one lossless output cannot hold; leave out --lossless to fit them")
        notices.add(f"{difference}; {conversion}")

    def _report_other_profile(self, path: Path, profile: bytes | None, notices: Notices) -> None:
        if profile == self._profile:
            return
        difference = f"{path} has another ICC colour profile than the first image"
        try:
            if not ProfileConverter(profile, self._profile, self.picture.layout).changes_colours:
                return
        except ValueError:
            notices.add(
                f"{difference}, and one of the two does not fit the pictures; its colours were left as they are"
            )
            return
        if self._lossless:
            raise InputError(f"{difference}, which one lossless output cannot hold; leave out --lossless to convert it")
        notices.add(f"{difference}; such images were converted to the colours of the first", topic="profiles")

    def _converter(self, source: bytes | None, target: bytes | None) -> ProfileConverter | None:
        with contextlib.suppress(ValueError):
            if (
                source != target
                and (converter := ProfileConverter(source, target, self.picture.layout)).changes_colours
            ):
                return converter
        return None

    def _reader(self, notices: Notices) -> Reader:
        converters = {kind: self._converter(profile, self._profile) for kind, profile in self._profiles.items()}
        layout, size = self.picture.layout, Size(self.picture.width, self.picture.height)
        working = dataclasses.replace(self._decoded_format, layout=layout, matrix=self.picture.matrix)

        @functools.lru_cache(maxsize=4)
        def conformer(width: int, height: int) -> Conformer:
            return Conformer(dataclasses.replace(working, width=width, height=height))

        def read(index: int) -> list[np.ndarray]:
            header = self._headers[index]
            frame = _covering(decode_photo(self.files[index], header), header.orientation.size(size))
            planes = conformer(frame.width, frame.height).planes(frame)
            planes = [_middle(header.orientation.apply(plane), size) for plane in planes]
            converter = converters[header.kind]
            return converter.convert(planes) if converter else planes

        return read


def _covering(frame: av.VideoFrame, size: Size) -> av.VideoFrame:
    """Scales a frame so that it just covers this size. It is not scaled for the sake of one spare row or column."""
    spare = frame.width - size[0], frame.height - size[1]
    if 0 <= min(spare) <= 1:
        return frame
    scale = max(Fraction(size[0], frame.width), Fraction(size[1], frame.height))
    layout = working_layout(frame.format.name)
    filters = [
        ("scale", f"{round(frame.width * scale)}:{round(frame.height * scale)}:flags=bicubic+accurate_rnd"),
        ("format", frame.format.name if layout.family == "yuv" else layout.name),
    ]
    (scaled,) = FilterChain(frame, filters).process(frame)
    return scaled


def _middle(plane: np.ndarray, size: Size) -> np.ndarray:
    left, top = (plane.shape[1] - size[0]) // 2, (plane.shape[0] - size[1]) // 2
    middle = plane[top : top + size[1], left : left + size[0]]
    return middle if middle.strides[1] == middle.itemsize and middle.strides[0] > 0 else np.ascontiguousarray(middle)
