"""The networks. They know nothing of files or video."""

from dain.models.base import FrameStream, Interpolator
from dain.models.config import SIZES, NetworkSize
from dain.models.network import Network, Splat

__all__ = ["SIZES", "FrameStream", "Interpolator", "Network", "NetworkSize", "Splat"]
