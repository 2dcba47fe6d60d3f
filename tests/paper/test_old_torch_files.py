"""The format of torch before 1.6 is read as data, whatever the installed torch makes of it."""

import io
import pickle
import tracemalloc

import pytest
import torch

import dain
from dain.old_torch_files import read_old_torch_file


def old_bytes(state):
    file = io.BytesIO()
    torch.save(state, file, _use_new_zipfile_serialization=False)
    return file.getvalue()


def test_tensors_keep_their_values_types_and_views():
    grid = torch.arange(24.0).view(4, 6)
    types = torch.float64, torch.float16, torch.bfloat16, torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8
    state = torch.nn.BatchNorm2d(3).state_dict(keep_vars=True)
    state |= {str(dtype): grid.to(dtype) for dtype in (*types, torch.bool)}
    state |= {"turned": grid.T, "part": grid[1:, 2::2], "empty": torch.empty(0, 3), "époque": 7}
    torch.testing.assert_close(read_old_torch_file(old_bytes(state)), dict(state), rtol=0, atol=0)


def test_code_among_the_tensors_does_not_run(tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    (tmp_path / "best.pth").write_bytes(old_bytes({"weight": torch.ones(2), "other": Payload()}))
    with pytest.raises(dain.InputError, match="more than tensors"):
        dain.load_model("dain", weights=tmp_path / "best.pth")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("kept", [10, 150, -12, -1])
def test_a_file_that_ends_early_is_called_damaged(tmp_path, kept):
    (tmp_path / "best.pth").write_bytes(old_bytes({"weight": torch.ones(2)})[:kept])
    with pytest.raises(dain.InputError, match="is damaged"):
        dain.load_model("dain", weights=tmp_path / "best.pth")


def test_a_tensor_cannot_reach_beyond_its_storage():
    whole = old_bytes({"weight": torch.ones(2)})
    with pytest.raises(RuntimeError, match="out of bounds"):
        read_old_torch_file(whole[:-16] + (1).to_bytes(8, "little") + whole[-4:])


def test_a_false_place_in_the_memo_costs_no_memory():
    content = b"\x80\x02N" + pickle.LONG_BINPUT + (10**7).to_bytes(4, "little") + pickle.STOP
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="exhausted"):
            read_old_torch_file(content)
        assert tracemalloc.get_traced_memory()[1] < 10**6
    finally:
        tracemalloc.stop()
