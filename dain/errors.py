"""Failures that the command line reports in one line."""

from typing import IO


class DainError(Exception):
    """The job failed for a cause that the message names. The exit status is 1."""


class InputError(DainError, ValueError):
    """An option or an input cannot be used. The exit status is 2."""


class RateTooHighError(InputError):
    """The output's container cannot hold so many frames a second, though MP4 can."""

    def __init__(self, message: str, was_lossless: bool = False) -> None:
        super().__init__(message)
        self.was_lossless = was_lossless  # Whether that output would have been. An MP4 in its place must be too.


class NeedsFileError(DainError):
    """A pipe has brought something that must be known from the start. The job is to run again, on `copy`."""

    def __init__(self, name: str, copy: IO[bytes]) -> None:
        super().__init__(f"{name} must be read again as a file")
        self.name, self.copy = name, copy


class CancelledError(DainError):
    """The job was cancelled through its handle."""


def one_line(message: object) -> str:
    """Text that is safe to print: a file's name or title can neither break the line nor drive the terminal."""
    text = " ".join(str(message).splitlines())
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
