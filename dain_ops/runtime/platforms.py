"""The systems and processors that CPU kernels are built for."""

import platform
import sysconfig
from typing import NamedTuple

_AVX2 = ("-mavx2", "-mfma", "-mf16c")
# A library is compiled whole for each level, so its kernels choose their code with #ifdef __AVX2__ and the like.
FLAGS_OF_LEVEL = {
    "baseline": (),
    "avx2": _AVX2,
    "avx512": (*_AVX2, "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl"),
}


class Platform(NamedTuple):
    system: str
    machine: str

    @property
    def library_suffix(self) -> str:
        return {"windows": ".dll", "darwin": ".dylib"}.get(self.system, ".so")

    @property
    def zig_target(self) -> str:
        """The target's name for zig, with the oldest system version that WHEEL_PLATFORMS promises."""
        systems = {"windows": "windows-gnu", "darwin": "macos.14.0", "linux": "linux-gnu.2.28"}
        return f"{self.machine}-{systems.get(self.system, self.system)}"


WHEEL_PLATFORMS = {
    "manylinux_2_28_x86_64": Platform("linux", "x86_64"),
    "manylinux_2_28_aarch64": Platform("linux", "aarch64"),
    "macosx_14_0_arm64": Platform("darwin", "aarch64"),  # PyAV has no wheel for an older one.
    "win_amd64": Platform("windows", "x86_64"),
}


def this_platform() -> Platform:
    """The platform of this Python, which on Windows may be an emulated one."""
    system = platform.system().lower()
    machine = sysconfig.get_platform().removeprefix("win-") if system == "windows" else platform.machine()
    return Platform(system, {"amd64": "x86_64", "arm64": "aarch64"}.get(machine, machine))
