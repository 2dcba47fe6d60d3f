"""The networks. They know nothing of files or video."""

from dain.models.base import FrameStream, Interpolator
from dain.models.network.config import SIZES, NetworkSize
from dain.models.network.model import Network, Splat
from dain.models.registry import Architecture, ModelEntry, register

__all__ = [
    "SIZES",
    "Architecture",
    "FrameStream",
    "Interpolator",
    "ModelEntry",
    "Network",
    "NetworkSize",
    "Splat",
    "register",
]
