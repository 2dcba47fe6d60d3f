"""Imports what a job needs beyond its names and options, above all torch."""

import functools
import gc
import importlib


@functools.cache
def import_libraries() -> None:
    """They make hundreds of thousands of objects that never die, which the collector would search again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        importlib.import_module("dain.jobs.running")
    finally:
        if not gc.get_freeze_count():  # This makes them count as old, and must not undo the program's own freeze.
            gc.freeze()
            gc.unfreeze()
        if was_enabled:
            gc.enable()
