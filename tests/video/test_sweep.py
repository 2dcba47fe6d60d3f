import pytest

from tests.video.sweep import is_beyond_mxf, judge, write_case


@pytest.mark.parametrize("seed", [*range(20), 501])  # The last one slows sound with an echo before each attack.
def test_a_drawn_case_comes_out_right(seed, tmp_path):
    case, source = write_case(seed, tmp_path)
    assert bool(judge(case, source).refusal) == is_beyond_mxf(case)
