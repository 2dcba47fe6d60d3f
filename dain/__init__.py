"""Video frame interpolation."""

from pathlib import Path

# In a clone, models/ and weights/ lie beside this package. An install puts them inside it.
if not (Path(__file__).parent / "models").is_dir():
    __path__.append(str(Path(__file__).parent.parent))

__version__ = "0.1.0"
