"""Faster kernels for the measurements that dain.analysis takes of every frame. They give the same results."""

from collections.abc import Sequence

import numpy as np

from dain.analysis import cadence, cuts, thumbnails
from dain.options import MAX_SIDE
from dain.pipeline.kernels import LIBRARY, MOST_PLANES, has_host_kernels, run_on_host

_SHRINK = {np.dtype(f"u{size}"): LIBRARY.kernel("measures/measures.cpp", f"shrink_{size}") for size in (1, 2)}
_MEASURE_COMBING = LIBRARY.kernel("measures/measures.cpp", "measure_combing")
_STILL_AGREEMENT = LIBRARY.kernel("measures/agreement.cpp", "still_agreement")


def shrink_planes(planes: Sequence[np.ndarray], size: tuple[int, int]) -> np.ndarray:
    dtype, fields = planes[0].dtype, []
    for plane in planes:
        block = thumbnails.whole_blocks(plane.shape, size)
        is_plain = dtype in _SHRINK and plane.strides[1] == plane.itemsize and plane.shape[1] <= MAX_SIDE
        if not (block and is_plain and has_host_kernels()):
            return thumbnails.shrink_planes(planes, size)
        fields += [plane.ctypes.data, plane.strides[0] // plane.itemsize, *block]
    small, unused = np.empty((*size[::-1], len(planes)), dtype), [0] * 4 * (MOST_PLANES - len(planes))
    run_on_host(_SHRINK[dtype], small.ctypes.data, *size, len(planes), *fields, *unused)
    return small


def judge_cut(first: thumbnails.Thumbnail, second: thumbnails.Thumbnail, sensitivity: float) -> cuts.Verdict:
    return cuts.judge(first, second, sensitivity, still_agreement if has_host_kernels() else None)


def still_agreement(first: thumbnails.Thumbnail, second: thumbnails.Thumbnail) -> tuple[float, float]:
    pair, results = [np.ascontiguousarray(each.yuv) for each in (first, second)], np.zeros(2)
    if pair[0].shape == pair[1].shape and max(pair[0].shape) <= thumbnails.DETAIL_SIDE:
        run_on_host(_STILL_AGREEMENT, *(array.ctypes.data for array in (*pair, results)), *pair[0].shape[1::-1])
    return float(results[0]), float(results[1])


def measure_combing(first: cadence.Fields, second: cadence.Fields) -> cadence.Combing:
    if first.woven.shape != second.woven.shape or not has_host_kernels():
        return cadence.measure_combing(first, second)
    sums, (lines, width) = np.zeros(len(cadence.Combing._fields), np.int64), first.top.shape
    pointers = (array.ctypes.data for array in (first.woven, second.woven, sums))
    run_on_host(_MEASURE_COMBING, *pointers, width, lines, cadence.LEAST_MOTION)
    return cadence.Combing(*sums.tolist())
