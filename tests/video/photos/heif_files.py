"""Writes HEIC files as phones do."""

import io
import struct

import av
import numpy as np

from dain.media.formats.mp4 import box, full_box

GAIN_MAP, ALPHA = b"urn:com:apple:photo:2020:aux:hdrgainmap", b"urn:mpeg:hevc:2015:auxid:1"
TILE = 64


def _hevc(picture, pixel_format):
    """The configuration and the data of one frame, with BT.709's matrix at full range."""
    frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgb24")
    with av.open(file := io.BytesIO(), "w", "mp4") as container:
        stream = container.add_stream("libx265", 1, {"x265-params": "lossless=1:log-level=none", "preset": "ultrafast"})
        context = stream.codec_context
        context.width, context.height, context.pix_fmt = frame.width, frame.height, pixel_format
        frame = frame.reformat(format=pixel_format, dst_colorspace="ITU709", dst_color_range="JPEG")
        (packet,) = [*stream.encode(frame), *stream.encode()]
        packet.pts = packet.dts = 0
        container.mux(packet)
    with av.open(io.BytesIO(file.getvalue())) as container:
        return container.streams.video[0].codec_context.extradata, bytes(next(container.demux()))


class Heic:
    """Items count from 1."""

    def __init__(self):
        self.items, self.references, self.groups = [], [], []

    def add(self, kind, data, properties, hidden=False):
        self.items.append((kind, data, properties, hidden))
        return len(self.items)

    def picture(self, picture, *properties, pixel_format="yuv444p", hidden=False):
        configuration, data = _hevc(picture, pixel_format)
        return self.add(b"hvc1", data, [box(b"hvcC", configuration), *_described(picture), *properties], hidden)

    def grid(self, picture, *properties, pixel_format="yuv420p"):
        height, width = picture.shape[:2]
        padded = np.pad(picture, ((0, -height % TILE), (0, -width % TILE), (0, 0)), "edge")
        rows, columns = range(0, height, TILE), range(0, width, TILE)
        pieces = (padded[y : y + TILE, x : x + TILE] for y in rows for x in columns)
        tiles = [self.picture(piece, pixel_format=pixel_format, hidden=True) for piece in pieces]
        layout = struct.pack(">2x2B2H", len(rows) - 1, len(columns) - 1, width, height)
        grid = self.add(b"grid", layout, [*_described(picture), *properties])
        self.refer(b"dimg", grid, *tiles)
        return grid

    def auxiliary(self, owner, urn, grey):
        item = self.picture(np.dstack([grey] * 3), full_box(b"auxC", urn, b"\0"), pixel_format="gray")
        self.refer(b"auxl", item, owner)

    def refer(self, kind, item, *others):
        self.references.append(box(kind, struct.pack(f">{2 + len(others)}H", item, len(others), *others)))

    def group(self, kind, *items):
        self.groups.append(full_box(kind, struct.pack(f">{2 + len(items)}I", 1000, len(items), *items)))

    def save(self, path, primary=1):
        head, count = box(b"ftyp", b"heic\0\0\0\0mif1heic"), len(self.items)
        offset, entries, places, links, listed = len(head) + 8, [], [], [], []
        for id, (kind, data, properties, hidden) in enumerate(self.items, 1):
            entries.append(box(b"infe", struct.pack(">B2xB2H4sx", 2, hidden, id, 0, kind)))
            places.append(struct.pack(">3H2I", id, 0, 1, offset, len(data)))
            links.append(struct.pack(">HB", id, len(properties)))
            links += [(len(listed) + number + 1).to_bytes(2) for number in range(len(properties))]
            offset, listed = offset + len(data), listed + properties
        meta = full_box(
            b"meta",
            full_box(b"hdlr", bytes(4), b"pict", bytes(13)),
            full_box(b"pitm", primary.to_bytes(2)),
            full_box(b"iinf", count.to_bytes(2), *entries),
            full_box(b"iloc", b"\x44\0", count.to_bytes(2), *places),
            full_box(b"iref", *self.references),
            box(b"iprp", box(b"ipco", *listed), box(b"ipma", (1).to_bytes(4), count.to_bytes(4), *links)),
            box(b"grpl", *self.groups),
        )
        path.write_bytes(head + box(b"mdat", *(data for _, data, _, _ in self.items)) + meta)
        return path


def _described(picture):
    size = full_box(b"ispe", struct.pack(">2I", picture.shape[1], picture.shape[0]))
    return [size, box(b"colr", b"nclx", struct.pack(">3HB", 1, 13, 1, 0x80))]


def write_heic(path, *pictures):
    file = Heic()
    for picture in pictures:
        file.picture(picture)
    return file.save(path)
