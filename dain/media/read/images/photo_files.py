"""The headers and the pixels of image files in the formats of cameras, phones and the web."""

import contextlib
import hashlib
import io
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import av
from PIL import ExifTags, Image, ImageFile

from dain.errors import InputError
from dain.media.formats import heif, png
from dain.media.orientation import Orientation
from dain.media.read.metadata.gathering import image_metadata
from dain.options import MAX_SIDE, Size, check_size

from . import heif_decoder
from .image_source import decode_image, image_failures

# Pillow reads headers without decoding. FFmpeg decodes, because Pillow would cut 16-bit colour to 8.
_DECODERS = {"PNG": "png", "JPEG": "mjpeg", "MPO": "mjpeg", "TIFF": "tiff", "BMP": "bmp", "WEBP": "webp", "PPM": "ppm"}
_HEIF = "heif"


class PhotoHeader(NamedTuple):
    size: Size  # Upright.
    orientation: Orientation
    codec: str
    has_alpha: bool
    kind: str  # Equal for images of one layout and one colour profile.
    item: int = 0  # Which picture of a HEIF file it is.

    @property
    def is_camera_format(self) -> bool:
        return self.codec in ("mjpeg", _HEIF)


def read_headers(path: Path) -> list[PhotoHeader]:
    """One for each picture, of which a HEIF burst has several. A file's content decides its format, not its name."""
    with image_failures(path), path.open("rb") as file:
        if not heif.is_heif(file):
            return [_header_by_pillow(path)]
        container = heif.HeifFile(file)
        return [_heif_header(container, picture, path) for picture in container.pictures()]


def decode_photo(path: Path, header: PhotoHeader) -> av.VideoFrame:
    """As it is stored, so not yet turned upright."""
    if header.codec != _HEIF:
        return decode_image(path, header.codec)
    with image_failures(path), path.open("rb") as file:
        container = heif.HeifFile(file)
        return heif_decoder.decode_picture(container, container.item(header.item))


def read_sample(path: Path, header: PhotoHeader) -> tuple[av.VideoFrame, bytes | None]:
    """A frame of any size that has the photo's layout and colour tags, and the photo's ICC profile."""
    if header.codec != _HEIF:
        frame = decode_image(path, header.codec)
        return frame, image_metadata(path, frame).icc_profile
    with image_failures(path), path.open("rb") as file:
        container = heif.HeifFile(file)
        picture = container.item(header.item)
        return heif_decoder.decode_sample(container, picture), heif_decoder.icc_profile(container, picture)


def _heif_header(container: heif.HeifFile, picture: heif.Item, path: Path) -> PhotoHeader:
    check_size(*picture.size, path)
    tile = heif_decoder.first_tile(container, picture)
    coding = [body for item in (picture, tile) for name, body in item.properties if name in (b"colr", b"hvcC", b"av1C")]
    kind, has_alpha = hashlib.sha256(b"".join(coding)).hexdigest(), container.alpha_of(picture) is not None
    return PhotoHeader(
        picture.orientation.size(picture.window[2:]), picture.orientation, _HEIF, has_alpha, kind, picture.id
    )


def _header_by_pillow(path: Path) -> PhotoHeader:
    try:
        with warnings.catch_warnings(action="ignore"), _open_with_pillow(path) as image:
            check_size(*image.size, path)
            kind = repr((image.format, image.mode, image.has_transparency_data, [tile[3] for tile in image.tile[:1]]))
            kind += hashlib.sha256(image.info.get("icc_profile") or b"").hexdigest()
            size, orientation = _size_and_orientation(image)
            return PhotoHeader(size, orientation, _DECODERS[str(image.format)], image.has_transparency_data, kind)
    except Image.DecompressionBombError as error:
        raise InputError(
            f"{path} is too large: the limit is {MAX_SIDE} pixels a side and 178 million in all"
        ) from error
    except InputError:
        raise
    except (OSError, KeyError, ValueError, SyntaxError) as error:
        formats = "JPEG, HEIC, AVIF, PNG, TIFF, BMP, WebP or PPM"
        raise InputError(
            f"cannot read {path}: {getattr(error, 'strerror', None) or f'it is not a {formats} image'}"
        ) from error


def _open_with_pillow(path: Path) -> ImageFile.ImageFile:
    try:
        return Image.open(path)
    except ValueError:  # It refuses a PNG with over 1 MB of text, as which ImageMagick stores a photo's metadata.
        content = path.read_bytes()
        kept = (png.chunk(name, body) for name, body in png.chunks(content) if name not in (b"zTXt", b"iTXt"))
        return Image.open(io.BytesIO(content[: len(png.SIGNATURE)] + b"".join(kept)))


def _size_and_orientation(image: Any) -> tuple[Size, Orientation]:
    size, tags = image.size, Image.Exif()
    if image.format == "TIFF":  # Some versions of Pillow give its upright size, and others the stored one.
        tags = image.tag_v2
        size = tags[ExifTags.Base.ImageWidth], tags[ExifTags.Base.ImageLength]
    else:
        with contextlib.suppress(SyntaxError, ValueError, OSError):  # Viewers show a photo whose Exif data is damaged.
            tags.load(image.info.get("exif") or b"")
    orientation = Orientation.of_exif(tags.get(ExifTags.Base.Orientation))
    return orientation.size(size), orientation
