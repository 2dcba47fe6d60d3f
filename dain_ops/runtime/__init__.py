"""Builds, loads and launches kernels that include no PyTorch header. Importing it compiles nothing."""

from .errors import KernelError, ReferenceBackendWarning
from .library import BackendStatus, Kernel, KernelLibrary

__all__ = ["BackendStatus", "Kernel", "KernelError", "KernelLibrary", "ReferenceBackendWarning"]
