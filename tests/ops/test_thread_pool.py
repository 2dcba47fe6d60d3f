"""CPU kernels under a torch that has no C entry to its thread pool."""

import pytest
import torch

import dain
from dain_ops.runtime import cpu, threads


@pytest.mark.parametrize("count", [1, 3])
def test_our_own_threads_give_the_same_frame(count, monkeypatch):
    model, frames = (
        dain.load_model("fast", "cpu"),
        torch.rand(2, 1, 3, 40, 56, generator=torch.Generator().manual_seed(0)),
    )

    def middle():
        stream = model.stream()
        for frame in frames:
            stream.push(frame)
        return stream.render(0.5).clone()

    expected, pools = middle(), []
    real_pool = threads._pool
    monkeypatch.setattr(threads, "_pool", lambda workers: pools.append(workers) or real_pool(workers))
    monkeypatch.setattr(threads, "_torch_parallel_for", lambda: None)
    monkeypatch.setattr(cpu, "parallel_for_address", threads.parallel_for_address.__wrapped__)
    monkeypatch.setattr(torch, "get_num_threads", lambda: count)
    assert torch.equal(middle(), expected)
    assert set(pools) == {count - 1} - {0}
