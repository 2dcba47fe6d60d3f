"""Compiles a job's kernels for an NVIDIA card while torch imports, which keeps only one core busy for seconds.

The packages that hold the compiler and the kernels import torch. So the few modules that this needs are loaded under
other names, as setup.py does. What they build reaches the job through the cache.
"""

import importlib
import importlib.util
import os
import re
import sys
import threading
import types
from pathlib import Path
from typing import Any


def start(device: str, model: str) -> None:
    card = re.fullmatch(r"auto|cuda(?::(\d{1,3}))?", device)
    if card and "torch" not in sys.modules and os.environ.get("DAIN_OPS_BACKEND") != "reference":
        threading.Thread(target=_compile, args=(int(card[1] or 0), model), name="compiler").start()


def _folder(package: str) -> Path:
    spec = importlib.util.find_spec(package)
    assert spec and spec.origin
    return Path(spec.origin).parent


def _module(folder: Path, name: str) -> Any:
    package = sys.modules.setdefault(f"_dain_early_{folder.name}", types.ModuleType(f"_dain_early_{folder.name}"))
    package.__path__ = [str(folder)]
    return importlib.import_module(f"{package.__name__}.{name}")


def _compile(device_index: int, model: str) -> None:
    runtime, network = _folder("dain_ops") / "runtime", _folder("dain.models") / "network"
    early, sources = _module(runtime, "rtc.early"), _module(runtime, "sources")
    if (target := early.architecture(device_index)) is None:
        return
    builds, tiles, tensor_cores = _module(network, "builds"), _module(network, "blocks.tiles"), target > 75
    units = builds.units_by_kernel(sources.source_files(network))
    needed = dict.fromkeys(unit for name, unit in units.items() if builds.stream_needs(name, unit[0], tensor_cores))
    fused = [(sources.Source(network, *unit), "float16", dict[str, int]()) for unit in needed]
    blocks = [
        (sources.Source(network, "blocks/tiled_block.h"), "float16", pair.defines(tile))
        for pair in (tiles.FAST_PAIRS if tensor_cores and model == "fast" else [])
        for tile in tiles.TILES[pair.width]
    ]
    colours = sources.Source(_folder("dain.pipeline"), "colour/conversion.cpp"), "float", dict[str, int]()
    early.compile_all(target, [*fused, *blocks, colours])
