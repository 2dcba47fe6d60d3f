"""Copies of dropped files. A browser gives a page their content, but not their paths."""

import re
import shutil
from collections.abc import AsyncIterator, Iterable
from pathlib import Path

import anyio

from dain.errors import DainError, InputError

_SPARE_BYTES = 200 << 20  # A copy leaves this much of the disk free.


class Uploads:
    """Each drop has a folder of its own, which goes once no clip and no unfinished job reads from it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(exist_ok=True)

    def holds(self, path: str) -> bool:
        return Path(path).is_relative_to(self._folder)

    def files_of(self, drop: str) -> list[Path]:
        return sorted(self._drop_folder(drop).glob("*"))

    async def receive(self, drop: str, names: list[str], size: int, content: AsyncIterator[bytes]) -> None:
        """`names` is the file's name, after that of its folder if a folder was dropped."""
        if len(names) not in (1, 2) or any(name in ("", "..") or Path(name).name != name for name in names):
            raise InputError(f"{'/'.join(names)!r} cannot be a file's name")
        path = self._drop_folder(drop).joinpath(*names)
        if size + _SPARE_BYTES > shutil.disk_usage(self._folder).free:
            raise InputError(f"the disk has no room for a copy of {path.name}; Choose files opens it where it lies")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            async with await anyio.open_file(path, "xb") as file:
                async for piece in content:
                    await file.write(piece)
        except OSError as error:
            raise DainError(f"cannot copy {path.name}: {error.strerror}") from error

    def drops_of(self, paths: Iterable[str]) -> set[str]:
        prefix = str(self._folder)
        held = (path for path in paths if path.startswith(prefix) and self.holds(path))
        return {part for path in held for part in Path(path).relative_to(self._folder).parts[:1]}

    def all_drops(self) -> set[str]:
        return {path.name for path in self._folder.iterdir()}

    def delete(self, drops: Iterable[str]) -> None:
        for drop in filter(_is_drop, drops):
            shutil.rmtree(self._folder / drop, ignore_errors=True)

    def _drop_folder(self, drop: str) -> Path:
        if not _is_drop(drop):
            raise InputError(f"{drop!r} is not the name of a drop")
        return self._folder / drop


def _is_drop(name: str) -> bool:
    return bool(re.fullmatch(r"[0-9a-f-]{8,40}", name))
