"""The order in which people expect numbered files."""

import re


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sorts 2 before 10, in any letter case. The name itself breaks ties, so the order is total."""
    pieces = re.split(r"([0-9]+)", name.casefold())
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], name
