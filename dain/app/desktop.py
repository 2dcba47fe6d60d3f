"""The user's own folders, and the file manager."""

import os
import subprocess
import sys
from pathlib import Path

import platformdirs

from dain.errors import DainError


def data_folder() -> Path:
    """Holds the queue, the settings, and the copies of dropped files."""
    return Path(os.environ.get("DAIN_APP_DATA") or platformdirs.user_data_dir("dain", appauthor=False)).absolute()


def results_folder() -> Path:
    """For results that cannot lie beside their original."""
    return platformdirs.user_videos_path() / "dain"


def places() -> list[tuple[str, Path]]:
    """The folders and drives from which people start to look for a file."""
    personal = {
        "Home": Path.home(),
        "Desktop": platformdirs.user_desktop_path(),
        "Videos": platformdirs.user_videos_path(),
        "Pictures": platformdirs.user_pictures_path(),
        "Downloads": platformdirs.user_downloads_path(),
    }
    if sys.platform == "win32":
        drives = [(f"{letter}:", Path(f"{letter}:\\")) for letter in "CDEFGHIJKLMNOPQRSTUVWXYZ"]
    else:
        mounts = ("/Volumes", f"/media/{Path.home().name}", f"/run/media/{Path.home().name}")
        drives = [(path.name, path) for mount in mounts for path in sorted(Path(mount).glob("*"))]
        drives.append(("Computer", Path("/")))
    return [(name, path) for name, path in [*personal.items(), *drives] if os.path.isdir(path)]


def show_in_folder(path: Path) -> None:
    if sys.platform == "win32":
        command = ["explorer", "/select,", str(path)]
    elif sys.platform == "darwin":
        command = ["open", "-R", str(path)]
    else:
        command = ["xdg-open", str(path.parent)]
    try:
        quiet = subprocess.DEVNULL
        subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True)
    except OSError as error:
        raise DainError(f"no file manager could be started; the result is {path}") from error
