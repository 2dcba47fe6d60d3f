"""What the kernel runtime raises and warns."""


class KernelError(RuntimeError):
    """A native kernel could not be built, loaded or launched."""


class ReferenceBackendWarning(RuntimeWarning):
    """The slower PyTorch reference is standing in for a native kernel."""
