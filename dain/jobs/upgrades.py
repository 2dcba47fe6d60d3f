"""Lets a job that an earlier release began be finished, although weights or defaults have changed since."""

from dain.loading import load_model
from dain.pipeline.placement import CPU

from .engines.local import Engine

# When a file in weights/ is replaced, add the identities that its models had.
_ONCE_SHIPPED = {
    "Network c9408158cae7bacc311d4bca95f1d65888163849f58d546083627847472f2354": "fast",
    "Splat df4cf3c3309f1e5ad785b03ffb355054fc77f82f7f7890faf95848989ec238f2": "splat",
    "Network 63f8ced3c508daf12222031bda2d2c463e1525df94712f1a28687c50578e1abb": "fast",
    "Splat 9501de5a71beecc4939347c6ae0aa7bc2b683ab7462ed59cfd16bfc3426c253e": "splat",
    "Network 48e688e8eb3fd09777dc3e9fa3723ff3d584af41ef29df114eccf41e88a9d6c7": "fine",
    "Network cf260773a2e507e5530c1b25f3e744bd6caa946bc6c2924123b1acd8dd9f4e12": "fast",
    "Splat b392ef26cbeb8a5fdbc056872be51fad5e2e37994725abe9a49759a05897edec": "splat",
    "Network af73d51798295464f8d806c17d6e74f1a5b3a8f07898f508bc9881a67b9f5846": "fine",
}
# Encoder defaults that earlier releases lacked. None may alter the stream's header, or the segments would not join.
_ADDED_DEFAULTS = {"b-bias=-20"}


def is_upgrade(earlier: str, current: str) -> bool:
    """Whether two model identities are an earlier and the present release of one shipped model."""
    name = _ONCE_SHIPPED.get(earlier)
    return name is not None and Engine(load_model(name), CPU).model_identity == current


def is_encoder_upgrade(earlier: str, current: str) -> bool:
    """Whether two descriptions of an encoder differ only by defaults that were added since the earlier one."""
    had = earlier.split(" ")
    return had == [word for word in current.split(" ") if word in had or word not in _ADDED_DEFAULTS]
