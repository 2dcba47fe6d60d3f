"""What users install, run from outside the checkout."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import cv2
import numpy as np
import pytest

from dain_ops.runtime import compiler, platforms, sources
from dain_ops.runtime.cpu import CpuLibrary
from tests.app.app_harness import App, read_video

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parent.parent
FOLDERS = sorted(
    path.parent
    for top in ("dain", "dain_ops", "models")
    for path in (ROOT / top).rglob("*.py")
    if b"= KernelLibrary(" in path.read_bytes()
)
PIP = [
    sys.executable,
    "-m",
    "pip",
    "install",
    "-q",
    "--no-deps",
    "--no-index",
    "--no-build-isolation",
    "--no-cache-dir",
]


@pytest.fixture(autouse=True)
def quick_builds(monkeypatch):
    """Optimising would take nine tenths of these tests' time."""
    monkeypatch.setenv("DAIN_OPS_FLAGS", "-O0")


@pytest.fixture
def source(tmp_path, pytestconfig):
    """A copy of what a clone holds, so that building leaves nothing in the checkout."""
    root, copy = pytestconfig.rootpath, tmp_path / "source"
    for folder in ("dain", "dain_ops", "models", "weights", "examples"):
        shutil.copytree(root / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__", "_cpu_*"))
    for name in ("setup.py", "pyproject.toml", "README.md", "LICENSE", "NOTICE.md"):
        shutil.copy(root / name, copy)
    return copy


@pytest.fixture
def without_compiler(tmp_path):
    environment = {name: value for name, value in os.environ.items() if name != "DAIN_OPS_BACKEND"}
    missing = str(tmp_path / "no-compiler")
    return environment | {"CC": missing, "CXX": missing, "DAIN_OPS_CACHE": str(tmp_path / "empty-cache")}


def interpolate_with(site, environment, folder):
    """Runs the installed command on three small frames, and returns what it said."""
    (folder / "frames").mkdir()
    picture = np.random.default_rng(0).integers(0, 256, (32, 56, 3), np.uint8)
    for index in range(3):
        cv2.imwrite(str(folder / "frames" / f"{index}.png"), picture[:, 2 * index : 2 * index + 48])
    options = {"env": environment | {"PYTHONPATH": str(site)}, "cwd": folder, "capture_output": True, "text": True}
    where = "import dain.models, dain_ops; print(dain.models.__file__, dain_ops.__file__)"
    assert subprocess.run([sys.executable, "-c", where], **options).stdout.count(str(site)) == 2
    program = shutil.which("dain", path=site / "bin")
    command = [program, "interpolate", "frames", "--input-fps=24", "-o", "out.mkv", "--device=cpu"]
    result = subprocess.run(command, **options)
    assert result.returncode == 0, result.stderr
    assert sum(1 for _ in iter(cv2.VideoCapture(str(folder / "out.mkv")).grab, False)) == 6
    return result.stderr


def test_a_wheel_brings_its_kernels_and_weights(source, tmp_path, without_compiler):
    # By way of a source archive, so that a file missing from one fails too.
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", source], check=True, capture_output=True)
    (wheel,) = (source / "dist").glob("*-abi3-*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert {name.split("/")[0] for name in names if ".dist-info" not in name} == {"dain", "dain_ops"}
    assert {"dain/weights/fast.safetensors", "dain/weights/fine.safetensors"} <= set(names)
    kernel_files = (path for root in FOLDERS for path in root.rglob("*") if path.suffix in sources.SOURCE_SUFFIXES)
    assert {re.sub("^models/", "dain/models/", path.relative_to(ROOT).as_posix()) for path in kernel_files} <= set(
        names
    )
    libraries = {name.rpartition("/")[2] for name in names if sources.LIBRARY_PREFIX in name}
    here = platforms.this_platform()
    assert libraries == {
        sources.library_name(root, level, here) for root in FOLDERS for level in sources.vector_levels(root, here)
    }
    assert {"LICENSE", "NOTICE.md"} <= {name.partition(".dist-info/licenses/")[2] for name in names}
    subprocess.run([*PIP, "--target", tmp_path / "site", wheel], check=True)
    assert "warning" not in interpolate_with(tmp_path / "site", without_compiler, tmp_path)
    page_files = (path for folder in ("app/page", "compare/viewer") for path in (ROOT / "dain" / folder).rglob("*.*"))
    assert {path.relative_to(ROOT).as_posix() for path in page_files} <= set(names)
    if os.name != "nt":
        check_the_installed_app(tmp_path / "site", tmp_path / "home")


def check_the_installed_app(site, home):
    """It brings the example, and makes the same frames of it as the command line."""
    with App(home, [site / "bin" / "dain-app", "--no-browser"], {"PYTHONPATH": str(site)}) as app:
        clips = app.call("clips/add", example=True)["ids"]
        app.call("jobs/add", clips=clips, preferences={"options": {"end": "0.08"}})
        assert [job["state"] for job in app.finished_jobs()] == ["done"]
    command = [site / "bin" / "dain", site / "dain" / "examples" / "bunny.mp4", "--end", "0.08", "-o", "out.mp4"]
    subprocess.run(command, cwd=home, env=app.environment, check=True)
    assert np.array_equal(read_video(app.results / "bunny.2x.mp4"), read_video(home / "out.mp4"))


def test_in_a_clone_dain_takes_in_only_models_weights_and_examples():
    beside = {path.stem for path in ROOT.iterdir() if path.stem.isidentifier()}
    own = {path.stem for path in (ROOT / "dain").iterdir()}
    assert {"setup", "tests"} <= beside - own
    assert {name for name in beside - own if importlib.util.find_spec(f"dain.{name}")} == {
        "models",
        "weights",
        "examples",
    }


def install_from_git(source, site, environment):
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "All", "--no-gpg-sign"]):
        subprocess.run([*git, *step], check=True)
    subprocess.run([*PIP, "--target", site, f"git+{source.as_uri()}"], check=True, env=environment)


def test_a_git_url_gives_native_kernels_with_no_compiler_on_the_path(source, tmp_path, without_compiler):
    programs = Path(shutil.which("git")).parent
    if os.name != "nt":  # There, git shares its folder with the compilers.
        (programs := tmp_path / "programs").mkdir()
        for name in ("git", "git-upload-pack"):
            (programs / name).symlink_to(shutil.which(name))
    install_from_git(source, tmp_path / "site", without_compiler | {"PATH": str(programs), "CXX": ""})
    assert "warning" not in interpolate_with(tmp_path / "site", without_compiler, tmp_path)


def test_an_install_whose_compiler_fails_goes_on_and_warns_once(source, tmp_path, without_compiler):
    install_from_git(source, tmp_path / "site", without_compiler)
    messages = interpolate_with(tmp_path / "site", without_compiler, tmp_path)
    assert messages.count("warning") == 1 and "PyTorch reference" in messages and "CXX" in messages


@pytest.mark.parametrize("root", FOLDERS, ids=lambda root: root.name)
def test_the_macos_library_exports_every_kernel(root, tmp_path, monkeypatch):
    """It is Clang and Arm at once, so it shows a kernel that suits only GCC or x86-64."""
    import lief

    target = platforms.WHEEL_PLATFORMS["macosx_14_0_arm64"]
    library = compiler.build_libraries(root, ["baseline"], compiler.zig_compiler(target), target)["baseline"]
    (tmp_path / "kernels.dylib").write_bytes(library)
    monkeypatch.undo()  # The library that all other tests run is built already.
    exported, here = (
        {function.name.lstrip("_") for function in lief.parse(str(path)).exported_functions}
        for path in (tmp_path / "kernels.dylib", CpuLibrary(root).path)
    )
    kernels = {name for name in here if re.search(r"_float(32|64)$", name)}
    assert kernels and exported >= kernels
