"""Failures that the command line reports in one line."""


class DainError(Exception):
    """The job failed for a cause that the message names. The exit status is 1."""


class InputError(DainError, ValueError):
    """An option or an input cannot be used. The exit status is 2."""
