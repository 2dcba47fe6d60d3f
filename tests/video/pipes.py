"""A file as a pipe."""

import contextlib
import os
import threading

import pytest


def piped(path):
    """A named pipe beside the file, which gives its bytes once."""
    if os.name == "nt":
        pytest.skip("needs a POSIX system")
    os.mkfifo(pipe := path.with_name("pipe"))

    def write():
        with contextlib.suppress(BrokenPipeError):
            pipe.write_bytes(path.read_bytes())

    threading.Thread(target=write, daemon=True).start()
    return pipe
