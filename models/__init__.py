"""The networks. They know nothing of files or video."""

from dain.models.base import FrameStream, Interpolator
from dain.models.network.config import SIZES, NetworkSize
from dain.models.network.model import Network, Splat

__all__ = ["SIZES", "FrameStream", "Interpolator", "Network", "NetworkSize", "Splat"]
