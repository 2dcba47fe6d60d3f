"""The encoder tag by which a batch recognises its earlier outputs."""

import re
from typing import NamedTuple

from dain import __version__

HASH_DIGITS = 6  # MP4 keeps only 31 bytes of the tag.

_SUFFIX, _HASH = r"\.[a-z0-9]{1,5}", f"[0-9a-f]{{{HASH_DIGITS}}}"
_TAG = re.compile(rf"dain \S+(?: (?:from )?({_SUFFIX}))?(?: ({_HASH})({_HASH}))?")


class Signature(NamedTuple):
    """What an output was made from. The outputs of release 0.2 have no hashes."""

    suffix: str = ""  # Of the input. It tells the outputs of a.avi and a.ts apart.
    input_hash: str = ""
    options_hash: str = ""

    @classmethod
    def parse(cls, tag: str) -> "Signature | None":
        found = _TAG.fullmatch(tag)
        return cls(*found.groups("")) if found else None

    def __str__(self) -> str:
        suffix = self.suffix if re.fullmatch(_SUFFIX, self.suffix) else ""
        return " ".join(filter(None, ["dain", __version__, suffix, self.input_hash + self.options_hash]))
