"""What ComfyUI loads when this repository lies in its custom_nodes. See docs/comfyui.md."""

import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path

# The packages run from here. Putting this folder on sys.path would let `models` and `tests` shadow other nodes' own.
for name in ("dain_ops", "dain"):
    if name not in sys.modules:
        spec = PathFinder.find_spec(name, [str(Path(__file__).parent)])
        sys.modules[name] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])

if "comfy" in sys.modules:  # pytest imports this file too.
    from dain.comfyui import NODE_CLASS_MAPPINGS, NODE_DISPLAY_NAME_MAPPINGS  # noqa: F401
