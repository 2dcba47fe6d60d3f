"""What ComfyUI loads when this repository lies in its custom_nodes. See docs/comfyui.md."""

import importlib
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path


class _PackageFinder:
    """Putting this folder on sys.path instead would let `models` and `tests` shadow those of other nodes."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [str(Path(__file__).parent)]) if name in ("dain", "dain_ops") else None


sys.meta_path.insert(0, _PackageFinder())

if __name__ == "dain":  # From the folder above a clone, `import dain` finds this file. It makes way for the package.
    del sys.modules["dain"]
    importlib.import_module("dain")
elif "comfy" in sys.modules:  # pytest imports this file too.
    from dain.comfyui import NODE_CLASS_MAPPINGS, NODE_DISPLAY_NAME_MAPPINGS  # noqa: F401
