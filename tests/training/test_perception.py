import huggingface_hub
import pytest

from dain.training.losses.perception import download_resnet


class ProxyError(Exception):
    """As the hub's HTTP library raises it: no OSError."""


@pytest.mark.parametrize("failure", [ConnectionError, ProxyError])
def test_any_failed_download_is_a_warning(monkeypatch, failure):
    def download(*_):
        raise failure("403 Forbidden")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    with pytest.warns(UserWarning, match=f"cannot fetch.*{failure.__name__}"):
        assert download_resnet() is None
