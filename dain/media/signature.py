"""The encoder tag by which a batch knows its earlier outputs from other videos of the same name."""

import re
from pathlib import Path

from dain import __version__

SIGNATURE = re.compile(r"dain \S+(?: from (\S+))?")


def signature(source: Path | None) -> str:
    """MP4 keeps 31 bytes of it. The suffix tells the outputs of a.avi and a.ts apart."""
    suffix = source.suffix.lower() if source else ""
    return f"dain {__version__}" + f" from {suffix}" * bool(re.fullmatch(r"\.[a-z0-9]{1,5}", suffix))
