"""Importing torch for a job leaves the program's garbage collector as it was."""

import gc

import pytest

from dain.jobs.libraries import import_libraries


@pytest.mark.parametrize("is_enabled", [True, False])
@pytest.mark.parametrize("is_frozen", [True, False])
def test_the_collector_keeps_its_settings(is_enabled, is_frozen):
    import_libraries.cache_clear()
    try:
        (gc.enable if is_enabled else gc.disable)()
        (gc.freeze if is_frozen else gc.unfreeze)()
        import_libraries()
        assert (gc.isenabled(), gc.get_freeze_count() > 0) == (is_enabled, is_frozen)
    finally:
        gc.unfreeze()
        gc.enable()
