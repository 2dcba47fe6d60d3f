"""How the kernels are split into builds for a GPU. It imports no torch, for dain/cli/head_start.py.

One build of them all would keep one core busy for five seconds, and a build of each would mostly parse headers.
"""

import re
from collections.abc import Mapping

Unit = tuple[str, str]  # A header, and the code after it that says which kernels to compile.

_DECLARATION = re.compile(r"^(FUSED|FRAME)_KERNEL\((\w+),", re.MULTILINE)
# Left alone, the compiler gives these headers' kernels too many registers, or too few to keep their loads in flight.
_RESIDENT_BLOCKS = {
    "rendering/finish.h": 4,
    "rendering/quads.h": 3,
    "rendering/skipping.h": 1,
    "search/keys.h": 2,
}


def _ending(header: str, names: list[str]) -> str:
    blocks = _RESIDENT_BLOCKS.get(header)
    bounds = f"#undef GRID_BOUNDS\n#define GRID_BOUNDS __launch_bounds__(256, {blocks})\n" if blocks else ""
    return bounds + " ".join(f"COMPILE({name})" for name in names)


def units_by_kernel(files: Mapping[str, bytes]) -> dict[str, Unit]:
    """A header's own kernels form one unit, and those for packed frames another."""
    units: dict[str, Unit] = {}
    for header, code in files.items():
        declared = _DECLARATION.findall(code.decode())
        for names in [name for _, name in declared], [f"{name}_packed" for kind, name in declared if kind == "FRAME"]:
            units |= dict.fromkeys(names, (header, _ending(header, names)))
    return units


def stream_needs(name: str, header: str, tensor_cores: bool, shrinks: bool = False, packs: bool = False) -> bool:
    """Whether a job's stream launches this kernel. Any other is compiled at its first launch."""
    if header.startswith(("training/", "splat/")) or (name.endswith("_packed") and not packs):
        return False
    is_needed = {
        "rendering/finish.h": not shrinks,
        "rendering/enlarged.h": shrinks,
        "motion/matching.h": tensor_cores,
    }
    return is_needed.get(header, True)
