import pytest


@pytest.fixture(autouse=True)
def native_backend(monkeypatch):
    """A missing kernel must fail these tests, or they would compare the reference with itself."""
    monkeypatch.setenv("DAIN_OPS_BACKEND", "native")
