"""Failures that the command line reports in one line."""


class DainError(Exception):
    """The job failed for a cause that the message names. The exit status is 1."""


class InputError(DainError, ValueError):
    """An option or an input cannot be used. The exit status is 2."""


class CancelledError(DainError):
    """The job was cancelled through its handle."""


def one_line(message: object) -> str:
    """Text that is safe to print: a file's name or title can neither break the line nor drive the terminal."""
    text = " ".join(str(message).splitlines())
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
