import pytest

from dain.jobs.planning.inputs import find_inputs


@pytest.mark.parametrize(("others", "expected"), [(1, ".exr"), (2, ".exr"), (4, ".jpg")])
def test_a_few_thumbnails_do_not_displace_an_exr_sequence(others, expected, tmp_path):
    for name in [*(f"{number}.exr" for number in range(4)), *(f"{number}.jpg" for number in range(others))]:
        (tmp_path / name).write_bytes(b"pixels")
    assert [file.suffix for file in find_inputs(tmp_path).files] == [expected] * 4
