"""What the page shows, and the one HTML file that holds it."""

import base64
import hashlib
import json
import string
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

PAGE_VERSION = 1
_FOLDER = Path(__file__).parent
VIEWER = _FOLDER / "viewer"  # The app uses it too.


class Still(NamedTuple):
    """A JPEG that shows from `time`, in the original's seconds, until the next. None shows as a gap."""

    time: Fraction
    jpeg: bytes | None


@dataclass
class Comparison:
    original_name: str
    result_name: str
    rates: str
    size: tuple[int, int]  # Width and height.
    end: Fraction
    flow_scale: float  # The motion, in pixels, that gets full colour.
    tracks: dict[str, list[Still]] = field(default_factory=dict)  # original, result, flow and depth


def render_page(comparison: Comparison) -> str:
    """Names reach the page as JSON, which its script shows as text. The page may load nothing from outside itself."""
    template, viewer = _read(_FOLDER / "page.html"), _read(VIEWER / "viewer.html")
    style = _read(VIEWER / "theme.css", VIEWER / "viewer.css", _FOLDER / "page.css")
    script = _read(VIEWER / "viewer.js", _FOLDER / "page.js")
    policy = f"default-src 'none'; img-src data:; style-src {_permit(style)}; script-src {_permit(script)}"
    # With no "<" in it, no name can end the script element that holds the data.
    data = json.dumps(_data(comparison), separators=(",", ":")).replace("<", "\\u003c")
    return string.Template(template).substitute(policy=policy, style=style, script=script, data=data, viewer=viewer)


def _read(*files: Path) -> str:
    return "\n".join(file.read_text("utf-8") for file in files)


def _data(comparison: Comparison) -> dict[str, object]:
    numbers: dict[bytes, int] = {}  # A frame that the result keeps from the original is stored once.
    tracks = {
        name: {
            "times": [float(still.time) for still in stills],
            "pictures": [numbers.setdefault(still.jpeg, len(numbers)) if still.jpeg else None for still in stills],
        }
        for name, stills in comparison.tracks.items()
    }
    return {
        "version": PAGE_VERSION,
        "originalName": comparison.original_name,
        "resultName": comparison.result_name,
        "rates": comparison.rates,
        "width": comparison.size[0],
        "height": comparison.size[1],
        "end": float(comparison.end),
        "flowScale": comparison.flow_scale,
        "tracks": tracks,
        "pictures": [f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}" for jpeg in numbers],
    }


def _permit(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
