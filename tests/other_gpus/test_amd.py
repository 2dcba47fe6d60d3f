"""What happens around the kernels on AMD's cards, with a made-up card, and a library that notes HIP's calls."""

import contextlib
import ctypes
import os
import re
import subprocess
import sys
import types
from pathlib import Path

import pytest
import torch

from dain import devices
from dain.errors import InputError
from dain.jobs.engines.local import cards_of
from dain.models.graphs import can_capture
from dain.models.network.kernels import trains_on_kernels, uses_tensor_cores
from dain_ops.runtime import KernelError, KernelLibrary, cache, gpu, hip, rocm, trials

CARD = torch.device("cuda", 0)
# The signatures are those of hip_runtime_api.h.
NOTING_HIP = """
extern "C" {
long long noted[12];
int hipModuleLoadData(void** module, const void* image) { *module = (void*)image; return 0; }
int hipModuleGetFunction(void** function, void* module, const char* name) {
    *function = (void*)0x123456789a;
    return *(char*)module == 'I' && name[0] == 'k' ? 0 : 500;
}
int hipModuleLaunchKernel(void* function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                          unsigned shared, void* stream, long long** parameters, void** extra) {
    long long all[] = {(long long)function, gx, gy, gz, bx, by, bz, shared, (long long)stream,
                       parameters[0][0], parameters[1][0], (long long)extra};
    for (int i = 0; i < 12; ++i) noted[i] = all[i];
    return gx ? 0 : 2;
}
int hipGetLastError() { return 0; }
const char* hipGetErrorString(int) { return "some error"; }
}
"""


@pytest.fixture
def cards(monkeypatch, tmp_path):
    """Makes torch see AMD's cards. Each is given as its trial's outcome for each back end."""

    def make(*outcomes):
        monkeypatch.setattr(torch.version, "hip", "7.1.25424")
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(outcomes))
        monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda index: f"Radeon {index}")
        monkeypatch.setattr(gpu, "describe", lambda _: "compiled")
        monkeypatch.setattr(cache, "cache_folder", lambda: tmp_path)
        monkeypatch.setattr(trials, "_outcomes", {})
        monkeypatch.setattr(trials, "_run", lambda _, device, backend: outcomes[device.index][backend])
        monkeypatch.delenv("DAIN_OPS_BACKEND", raising=False)

    return make


def passes(speed):
    return trials.Outcome(None, {"seconds": 1, "cpu_seconds": speed})


FAILS = trials.Outcome("it crashed")


def test_auto_takes_the_fastest_card_that_passes(cards):
    cards({"native": FAILS, "reference": FAILS}, {"native": passes(2)}, {"native": passes(9)})
    with pytest.warns(RuntimeWarning, match=r"on cuda:2, because cuda:0, Radeon 0, failed its check .*it crashed"):
        assert devices.resolve_device("auto").index == 2
    with pytest.raises(InputError, match="it crashed"):
        devices.resolve_device("cuda")


def test_a_card_slower_than_the_cpu_is_used_only_by_name(cards):
    cards({"native": passes(0.5)})
    assert devices.resolve_device("auto") == devices.cpu_if_faster(CARD) == devices.CPU
    assert devices.resolve_device("cuda") == CARD


@pytest.mark.parametrize(("native", "backend"), [(passes(9), "hip"), (FAILS, "reference")])
def test_the_kernels_are_used_only_if_they_pass(cards, native, backend, tmp_path):
    cards({"native": native, "reference": passes(2)})
    assert devices.resolve_device("auto") == CARD
    assert KernelLibrary(tmp_path, trial="dain.selftest.first_use").status(CARD).backend == backend
    assert KernelLibrary(tmp_path).status(CARD).backend == "reference"


@pytest.mark.parametrize("passing", [trials.Outcome("HIP out of memory"), None], ids=["full", "not started"])
def test_a_failure_that_may_pass_is_not_kept(cards, passing):
    cards({"native": passing, "reference": passing})
    assert devices.first_use(CARD).fault
    cards({"native": passes(2)})
    assert not devices.first_use(CARD).fault


def test_nothing_of_nvidias_is_asked_of_them(cards):
    cards({"native": passes(2)})
    assert not (cards_of([CARD]) or can_capture(CARD) or trains_on_kernels(CARD))
    assert not uses_tensor_cores(CARD, torch.float16)


@pytest.mark.parametrize(
    ("system", "file", "bare_name"),
    [("linux", "libhiprtc.so", "libhiprtc.so.7"), ("win32", "hiprtc0701.dll", "hiprtc0701.dll")],
)
def test_the_library_is_sought_where_torchs_builds_keep_it(system, file, bare_name, monkeypatch, tmp_path):
    (tmp_path / "lib").mkdir()
    for name in (file, file.replace("hiprtc", "hiprtc-builtins")):
        (tmp_path / "lib" / name).touch()
    monkeypatch.setattr(rocm, "sys", types.SimpleNamespace(platform=system))
    monkeypatch.setattr(torch, "__file__", str(tmp_path / "__init__.py"))
    monkeypatch.setattr(torch.version, "hip", "7.1.25424")
    monkeypatch.setitem(sys.modules, "rocm_sdk", types.SimpleNamespace(find_libraries=lambda name: [Path("sdk", name)]))
    assert list(rocm._candidates("hiprtc"))[:3] == [Path("sdk/hiprtc"), tmp_path / "lib" / file, bare_name]


@pytest.mark.skipif(sys.platform != "linux", reason="builds a library with g++")
def test_a_launch_reaches_hip_whole(monkeypatch, tmp_path):
    path = tmp_path / "libamdhip64.so"
    subprocess.run(["g++", "-shared", "-fPIC", "-xc++", "-", "-o", path], input=NOTING_HIP, text=True, check=True)
    monkeypatch.setattr(rocm, "_candidates", lambda _: [path])
    monkeypatch.setattr(hip, "_runtime", hip._runtime.__wrapped__)
    monkeypatch.setattr(hip, "current_stream", lambda _: 0xABCDEF0123)
    monkeypatch.setattr(torch.cuda, "device", contextlib.nullcontext)
    function, parameters = hip.Function(b"Image", "kernel", 0), [number.to_bytes(8, sys.byteorder) for number in (8, 9)]
    function.launch((1, 2, 3), (4, 5, 6), 7, *parameters)
    noted = (ctypes.c_longlong * 12).in_dll(ctypes.CDLL(str(path)), "noted")
    assert list(noted) == [0x123456789A, 1, 2, 3, 4, 5, 6, 7, 0xABCDEF0123, 8, 9, 0]
    with pytest.raises(torch.OutOfMemoryError):
        function.launch((0, 1, 1), (1, 1, 1), 0, *parameters)
    with pytest.raises(KernelError, match=r"hipModuleGetFunction: some error \(HIP error 500\)"):
        hip.Function(b"Image", "other", 0)


@pytest.mark.skipif(not os.environ.get("ROCM_PATH"), reason="needs HIP in ROCM_PATH")
def test_the_real_library_has_each_function():
    """In a process without torch, as conda-forge's build needs a newer C++ library than torch has loaded."""
    names = set(re.findall(r"\bhip[A-Z]\w+", Path(hip.__file__).read_text()))
    script = "import ctypes, sys; library = ctypes.CDLL(sys.argv[1]); [getattr(library, name) for name in sys.argv[2:]]"
    assert len(names) > 5
    subprocess.run([sys.executable, "-c", script, next(rocm._candidates("amdhip64")), *names], check=True)
