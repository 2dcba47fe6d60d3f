"""A quick optical flow between thumbnails. It needs no network, so every model and device gets the same answers."""

import cv2
import numpy as np

_SMALLEST_SIDE = 16


def quick_flow(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """From one uint8 (H,W) picture to another: (H,W,2) pixels across and down. Zero for pictures too small to tell."""
    if min(first.shape) < _SMALLEST_SIDE:
        return np.zeros((*first.shape, 2), np.float32)
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    # Only where the picture has room for a coarser level above it.
    search.setFinestScale(1 if min(first.shape) >= 2 * _SMALLEST_SIDE else 0)
    search.setUseSpatialPropagation(False)  # With it, the result depends on the number of threads.
    return search.calc(np.ascontiguousarray(first), np.ascontiguousarray(second), None)  # type: ignore[call-overload]
