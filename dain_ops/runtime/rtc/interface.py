"""The interface of NVRTC, which hipRTC shares under another prefix."""

import ctypes
from collections.abc import Iterable, Sequence
from typing import Any

from ..errors import KernelError
from ..sources import Source, layout_flags, source_files


def _strings(strings: Iterable[bytes]) -> ctypes.Array[ctypes.c_char_p]:
    items = list(strings)
    return (ctypes.c_char_p * len(items))(*items)


class RuntimeCompiler:
    def __init__(self, library: ctypes.CDLL, name: str) -> None:
        self._library, self._name = library, name
        self._function("GetErrorString").restype = ctypes.c_char_p

    def _function(self, name: str) -> Any:
        return getattr(self._library, self._name.lower() + name)

    def call(self, name: str, *arguments: Any) -> None:
        if status := self._function(name)(*arguments):
            raise KernelError(f"{self._name}'s {name}: {self._function('GetErrorString')(status).decode()}")

    def version(self) -> str:
        major, minor = ctypes.c_int(), ctypes.c_int()
        self.call("Version", ctypes.byref(major), ctypes.byref(minor))
        return f"{major.value}.{minor.value}"

    def compile(self, source: Source, defines: Sequence[str], target: str, flags: Sequence[str], output: str) -> bytes:
        """Each define reads NAME=VALUE. `output` names the form of the result, as in nvrtcGetCUBIN."""
        options = ["-std=c++17", *flags, *layout_flags(source.root), *(f"-D{define}" for define in defines)]
        # The files go in memory, because NVRTC on Windows cannot open a path that is not ASCII.
        files = source_files(source.root)
        contents, names = _strings(files.values()), _strings(map(str.encode, files))
        program, main = ctypes.c_void_p(), f'#include "{source.name}"\n{source.ending}\n'.encode()
        self.call("CreateProgram", ctypes.byref(program), main, b"main.cu", len(files), contents, names)
        try:
            if self._function("CompileProgram")(program, len(options), _strings(map(str.encode, options))):
                log = self._read(program, "ProgramLog").rstrip(b"\0").decode(errors="replace")
                raise KernelError(f"{self._name} could not compile {source.name} for {target}:\n{log}")
            return self._read(program, output)
        finally:
            self.call("DestroyProgram", ctypes.byref(program))

    def _read(self, program: ctypes.c_void_p, what: str) -> bytes:
        size = ctypes.c_size_t()
        self.call(f"Get{what}Size", program, ctypes.byref(size))
        content = ctypes.create_string_buffer(size.value)
        self.call(f"Get{what}", program, content)
        return content.raw
