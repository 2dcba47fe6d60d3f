"""The kernels that draw generated scenes and measure errors."""

from pathlib import Path

from dain_ops.runtime import KernelLibrary

LIBRARY = KernelLibrary(Path(__file__).parent)
