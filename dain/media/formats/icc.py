"""ICC colour profiles in images, where Annex B of the ICC specification and each format's own put them.

FFmpeg would embed one in PNG and JPEG, but PyAV cannot attach it to a frame. Neither reads one from GIF or BMP.
"""

import struct
import zlib
from typing import BinaryIO

from . import gif, png, webp

_JPEG_PIECE_BYTES, _JPEG_MOST_PIECES = 65_519, 255
MAX_PROFILE_BYTES = _JPEG_PIECE_BYTES * _JPEG_MOST_PIECES  # About 16 MB, which is all that JPEG can hold.

_TIFF_TAG, _TIFF_UNDEFINED, _TIFF_ENTRY_BYTES = 34_675, 7, 12
_GIF_EXTENSION = b"\x21\xff\x0bICCRGBG1012"
_BMP_FILE_HEADER, _BMP_V3_HEADER, _BMP_V5_HEADER = 14, 40, 124
_BMP_V5_FIELDS = struct.Struct("<4s48xIII4x")  # After the masks: the kind of colour space, the intent, offset and size.
_BMP_V5_FIELDS_AT = _BMP_FILE_HEADER + _BMP_V5_HEADER - _BMP_V5_FIELDS.size
_BMP_EMBEDDED, _BMP_PERCEPTUAL = b"DEBM", 4


def colour_space(profile: bytes) -> str:
    """Of the pictures that it describes, such as RGB, GRAY or CMYK."""
    return profile[16:20].decode("ascii", "replace").strip()


def embed_in_png(image: bytes, profile: bytes) -> bytes:
    """The profile takes the place of the chunks that name a colour space."""
    header, *others = (png.chunk(*part) for part in png.chunks(image) if part[0] not in (b"sRGB", b"gAMA", b"cHRM"))
    return b"".join([png.SIGNATURE, header, png.chunk(b"iCCP", b"ICC profile\0\0" + zlib.compress(profile)), *others])


def embed_in_jpeg(image: bytes, profile: bytes) -> bytes:
    at = 4 + int.from_bytes(image[4:6]) if image[2:4] == b"\xff\xe0" else 2  # A JFIF segment must stay the first.
    pieces = _split(profile, _JPEG_PIECE_BYTES)
    bodies = (b"ICC_PROFILE\0" + bytes([number, len(pieces)]) + piece for number, piece in enumerate(pieces, 1))
    return b"".join([image[:at], *(b"\xff\xe2" + (len(body) + 2).to_bytes(2) + body for body in bodies), image[at:]])


def embed_in_tiff(image: bytes, profile: bytes) -> bytes:
    """Appends the profile, and a copy of the directory that also lists it. FFmpeg's TIFFs are little-endian."""
    (directory,) = struct.unpack_from("<I", image, 4)
    (count,) = struct.unpack_from("<H", image, directory)
    entries = image[directory + 2 :][: count * _TIFF_ENTRY_BYTES]
    image += bytes(len(image) % 2)
    entries += struct.pack("<HHII", _TIFF_TAG, _TIFF_UNDEFINED, len(profile), len(image))
    image += profile + bytes(len(profile) % 2)
    return image[:4] + struct.pack("<I", len(image)) + image[8:] + struct.pack("<H", count + 1) + entries + bytes(4)


def embed_in_webp(image: bytes, profile: bytes, size: tuple[int, int], has_alpha: bool) -> bytes:
    content = webp.header_chunks(size, has_alpha, profile, is_animated=False) + webp.picture_chunks(image)
    return webp.chunk(b"RIFF", b"WEBP" + content)


def gif_extension(profile: bytes) -> bytes:
    return gif.extension(_GIF_EXTENSION, profile)


def embed_in_bmp(image: bytes, profile: bytes) -> bytes:
    """Only version 5 of the header can point to a profile. FFmpeg writes version 3, with no masks at 24 or 32 bits."""
    rest_at, growth = _BMP_FILE_HEADER + _BMP_V3_HEADER, _BMP_V5_HEADER - _BMP_V3_HEADER
    pixels_at, size = int.from_bytes(image[10:14], "little") + growth, len(image) + growth
    header = struct.pack("<2sI4xII", b"BM", size + len(profile), pixels_at, _BMP_V5_HEADER) + image[18:rest_at]
    fields = _BMP_V5_FIELDS.pack(_BMP_EMBEDDED, _BMP_PERCEPTUAL, size - _BMP_FILE_HEADER, len(profile))
    return header.ljust(_BMP_V5_FIELDS_AT, b"\0") + fields + image[rest_at:] + profile


def read_from_bmp(file: BinaryIO) -> bytes | None:
    """None for any other kind of file too."""
    header = file.read(_BMP_FILE_HEADER + _BMP_V5_HEADER).ljust(_BMP_FILE_HEADER + _BMP_V5_HEADER)
    kind, _, offset, size = _BMP_V5_FIELDS.unpack_from(header, _BMP_V5_FIELDS_AT)
    if not header.startswith(b"BM") or header[_BMP_FILE_HEADER] != _BMP_V5_HEADER or kind != _BMP_EMBEDDED:
        return None
    file.seek(_BMP_FILE_HEADER + offset)
    return file.read(min(size, MAX_PROFILE_BYTES + 1))


def read_from_gif(file: BinaryIO) -> bytes | None:
    """Looks through the extensions before the first picture."""
    file.seek(0)
    file.seek(gif.header_bytes(file.read(gif.SCREEN_BYTES)))
    while (introducer := file.read(2)).startswith(b"\x21"):
        first, *others = [*iter(lambda: file.read(int.from_bytes(file.read(1))), b""), b""]
        if introducer + bytes([len(first)]) + first == _GIF_EXTENSION:
            return b"".join(others)
    return None


def _split(content: bytes, size: int) -> list[bytes]:
    return [content[at : at + size] for at in range(0, len(content), size)]
