"""The still pictures of a HEIF file (ISO/IEC 23008-12), such as HEIC and AVIF.

FFmpeg lists each tile, thumbnail and depth map as a video stream, and PyAV does not show how they belong together.
Functions here raise ValueError for a file that is damaged or uses what they do not know.
"""

import collections
import functools
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from typing import BinaryIO

from dain.media.orientation import Orientation

from .mp4 import Box, children, top_level

# By item type: FFmpeg's decoder, and the property that holds its configuration.
CODECS = {
    b"hvc1": ("hevc", b"hvcC"),
    b"av01": ("libdav1d", b""),
    b"avc1": ("h264", b"avcC"),
    b"jpeg": ("mjpeg", b""),
}
GRID, IDENTITY = b"grid", b"iden"

_BRANDS = {b"mif1", b"mif2", b"msf1", b"heic", b"heix", b"avif", b"avis"}
_PICTURE_TYPES = {*CODECS, GRID, IDENTITY}
_ALPHA_URNS = (b"urn:mpeg:hevc:2015:auxid:1", b"urn:mpeg:mpegB:cicp:systems:auxiliary:alpha")
_ONE_PICTURE_GROUPS = (b"altr", b"ster")  # Alternatives, and the two eyes of a spatial photo.
_MAX_META_BYTES, _MAX_ITEM_BYTES, _MAX_ENTRIES = 2**26, 2**30, 2**18
_IN_FILE, _IN_META = 0, 1


class _Fields:
    """Reads the big-endian numbers of a box in turn."""

    def __init__(self, content: bytes, is_full_box: bool = True) -> None:
        self._content, self._position = content, 0
        self.version, self.flags = (self.number(1), self.number(3)) if is_full_box else (0, 0)

    def number(self, size: int) -> int:
        self._position += size
        if self._position > len(self._content):
            raise ValueError("its list of pictures is cut short")
        return int.from_bytes(self._content[self._position - size : self._position])


@dataclass
class Item:
    """A picture, a tile of one, or other data."""

    id: int
    type: bytes = b""
    is_hidden: bool = False
    properties: list[tuple[bytes, bytes]] = field(default_factory=list)  # Names and contents, in order.
    references: dict[bytes, list[int]] = field(default_factory=dict)  # By kind, the ids that it points to.
    storage: int = _IN_FILE
    extents: list[tuple[int, int]] = field(default_factory=list)  # Offsets and lengths.

    def find(self, name: bytes, start: bytes | tuple[bytes, ...] = b"") -> bytes | None:
        return next((body for key, body in self.properties if key == name and body.startswith(start)), None)

    @property
    def icc_profile(self) -> bytes | None:
        return body[4:] if (body := self.find(b"colr", (b"prof", b"rICC"))) else None

    @property
    def colour_codes(self) -> tuple[int, int, int, bool] | None:
        """The primaries, transfer and matrix as in ITU-T H.273, and whether the range is full."""
        if (body := self.find(b"colr", b"nclx")) is None:
            return None
        fields = _Fields(body)
        return fields.number(2), fields.number(2), fields.number(2), bool(fields.number(1) >> 7)

    @property
    def size(self) -> tuple[int, int]:
        """Before it is cropped or turned."""
        fields = _Fields(self.find(b"ispe") or b"")
        width, height = fields.number(4), fields.number(4)
        if not width or not height:
            raise ValueError("a picture in it has no size")
        return width, height

    @property
    def window(self) -> tuple[int, int, int, int]:
        """The left, top, width and height of the part that shows."""
        if (body := self.find(b"clap")) is None or len(body) < struct.calcsize(">8i"):
            return 0, 0, *self.size
        numbers = struct.unpack_from(">8i", body)
        *shown, across, down = (Fraction(a, b or 1) for a, b in zip(numbers[::2], numbers[1::2], strict=True))
        width, height = (min(max(1, round(side)), whole) for side, whole in zip(shown, self.size, strict=True))
        spare_across, spare_down = self.size[0] - width, self.size[1] - height
        left = min(max(0, int(across + Fraction(spare_across, 2))), spare_across)
        return left, min(max(0, int(down + Fraction(spare_down, 2))), spare_down), width, height

    @property
    def orientation(self) -> Orientation:
        """HEIF's own properties decide. The orientation in its Exif data only repeats them."""
        orientation = Orientation()
        for name, body in self.properties:
            if name == b"irot" and body:
                orientation = orientation.turned(body[0] & 3)
            elif name == b"imir" and body:  # 1 swaps left and right, and 0 top and bottom.
                orientation = orientation.mirrored().turned(0 if body[0] & 1 else 2)
        return orientation


def is_heif(file: BinaryIO) -> bool:
    file.seek(0)
    head = file.read(256)
    brands = {head[at : at + 4] for at in range(8, min(len(head), int.from_bytes(head[:4])), 4)}
    return head[4:8] == b"ftyp" and bool(brands & _BRANDS)


def has_track(file: BinaryIO) -> bool:
    """Whether it holds an animation, which FFmpeg reads as a video."""
    return any(name == b"moov" for name, _, _ in top_level(file))


class HeifFile:
    def __init__(self, file: BinaryIO) -> None:
        self._file, self._meta = file, _read_meta(file)
        self._boxes = {box.name: box for box in children(self._meta, Box(b"meta", 0, len(self._meta)), skip=4)}
        self._items: dict[int, Item] = {}
        self._read_types()
        self._read_locations()
        self._read_references()
        self._read_properties()

    def item(self, id: int) -> Item:
        if id not in self._items:
            raise ValueError(f"it refers to an item {id} that it does not hold")
        return self._items[id]

    def pictures(self) -> list[Item]:
        """The photos in the order in which they are listed, without tiles, thumbnails, gain maps and the like."""
        fields = _Fields(self._content(b"pitm"))
        primary = self.item(fields.number(4 if fields.version else 2))
        if primary.type == b"tmap":  # An HDR version, which is made from an ordinary picture and a gain map.
            primary = self.parts(primary)[0]
        if primary.type not in _PICTURE_TYPES:
            raise ValueError(f"its picture is stored as {primary.type.decode('latin-1')!r}, which cannot be read here")
        items = self._items.values()
        left_out = {id for item in items for id in item.references.get(b"dimg", ())} | self._other_versions(primary)
        left_out |= {item.id for item in items if item.is_hidden or item.references.keys() & {b"thmb", b"auxl"}}
        return [item for item in items if item is primary or (item.type in _PICTURE_TYPES and item.id not in left_out)]

    def parts(self, item: Item) -> list[Item]:
        """What a derived picture is made from: a grid's tiles, row by row."""
        if not (ids := item.references.get(b"dimg")):
            raise ValueError("a picture in it has no tiles")
        return list(map(self.item, ids))

    def alpha_of(self, picture: Item) -> Item | None:
        return self._alphas.get(picture.id)

    def columns(self, grid: Item) -> int:
        fields = _Fields(self.data(grid), is_full_box=False)
        _, rows, columns = fields.number(2), fields.number(1) + 1, fields.number(1) + 1
        if rows * columns != len(self.parts(grid)):
            raise ValueError("a picture in it lacks tiles")
        return columns

    def data(self, item: Item) -> bytes:
        if item.storage not in (_IN_FILE, _IN_META) or sum(length for _, length in item.extents) > _MAX_ITEM_BYTES:
            raise ValueError("a picture in it is stored in an unknown way, or is larger than 1 GiB")
        return b"".join(self._extent(item.storage, offset, length) for offset, length in item.extents)

    def _extent(self, storage: int, offset: int, length: int) -> bytes:
        """A length of 0 stands for all the rest."""
        if storage == _IN_META:
            return self._content(b"idat")[offset:][: length or None]
        self._file.seek(offset)
        if len(content := self._file.read(length or _MAX_ITEM_BYTES)) < length:
            raise ValueError("it ends before its picture does")
        return content

    @functools.cached_property
    def _alphas(self) -> dict[int, Item]:
        alphas = (item for item in self._items.values() if (item.find(b"auxC") or b"")[4:].startswith(_ALPHA_URNS))
        return {id: alpha for alpha in alphas for id in alpha.references.get(b"auxl", ())}

    def _other_versions(self, primary: Item) -> set[int]:
        """The items that show the same moment as another one. All eyes' views are versions of the primary picture."""
        others: set[int] = set()
        for name, content in self._children(self._boxes.get(b"grpl")):
            if name in _ONE_PICTURE_GROUPS:
                fields = _Fields(content)
                _, count = fields.number(4), fields.number(4)
                members = [self._items.get(fields.number(4)) for _ in range(count)]
                ids = [item.id for item in members if item and item.type in _PICTURE_TYPES]
                others.update(ids if name == b"ster" or primary.id in ids else ids[1:])
        return others

    def _content(self, name: bytes) -> bytes:
        box = self._boxes.get(name)
        return self._meta[box.body : box.end] if box else b""

    def _children(self, parent: Box | None, skip: int = 0) -> Iterator[tuple[bytes, bytes]]:
        for box in children(self._meta, parent, skip) if parent else ():
            yield box.name, self._meta[box.body : box.end]

    def _read_types(self) -> None:
        count_bytes = 4 if _Fields(self._content(b"iinf")).version else 2
        for _, content in self._children(self._boxes[b"iinf"], skip=4 + count_bytes):
            fields = _Fields(content)
            if fields.version >= 2:
                id, _ = fields.number(2 if fields.version == 2 else 4), fields.number(2)
                self._items[id] = Item(id, fields.number(4).to_bytes(4), is_hidden=bool(fields.flags & 1))

    def _read_locations(self) -> None:
        fields = _Fields(self._content(b"iloc"))
        offset_bytes, length_bytes = divmod(fields.number(1), 16)
        base_bytes, index_bytes = divmod(fields.number(1), 16)
        id_bytes, extents = 4 if fields.version == 2 else 2, 0
        for _ in range(fields.number(id_bytes)):
            id = fields.number(id_bytes)
            item = self._items.get(id) or Item(id)
            item.storage = fields.number(2) & 15 if fields.version else _IN_FILE
            _, base, count = fields.number(2), fields.number(base_bytes), fields.number(2)
            if (extents := extents + count) > _MAX_ENTRIES:
                raise ValueError(f"its pictures are stored in more than {_MAX_ENTRIES:,} pieces")
            for _ in range(count):
                fields.number(index_bytes if fields.version else 0)
                item.extents.append((base + fields.number(offset_bytes), fields.number(length_bytes)))

    def _read_references(self) -> None:
        id_bytes = 4 if self._content(b"iref").startswith(b"\1") else 2
        for kind, content in self._children(self._boxes.get(b"iref"), skip=4):
            fields = _Fields(content, is_full_box=False)
            if item := self._items.get(fields.number(id_bytes)):
                item.references.setdefault(kind, []).extend(fields.number(id_bytes) for _ in range(fields.number(2)))

    def _read_properties(self) -> None:
        boxes = collections.defaultdict[bytes, list[Box]](list)
        for box in children(self._meta, self._boxes[b"iprp"]) if b"iprp" in self._boxes else ():
            boxes[box.name].append(box)
        listed = [entry for box in boxes[b"ipco"] for entry in self._children(box)]
        for box in boxes[b"ipma"]:
            fields = _Fields(self._meta[box.body : box.end])
            index_bytes = 2 if fields.flags & 1 else 1
            for _ in range(fields.number(4)):
                item = self._items.get(fields.number(4 if fields.version else 2))
                # The top bit says whether a property is essential, and the rest counts from 1.
                numbers = [fields.number(index_bytes) % (1 << 8 * index_bytes - 1) for _ in range(fields.number(1))]
                if item:
                    item.properties += [listed[number - 1] for number in numbers if 0 < number <= len(listed)]


def _read_meta(file: BinaryIO) -> bytes:
    for name, start, end in top_level(file):
        if name == b"meta" and end - start <= _MAX_META_BYTES:
            file.seek(start)
            return file.read(end - start)
    raise ValueError("its list of pictures is missing, or is larger than 64 MiB")
