"""Finds motion that is too large for optical flow: rolls, turns, zooms, and parts that slide different ways.

Corners are matched between two thumbnails, and a few homographies are fitted to the matches. OpenCV seeds its RANSAC
alike in every call, so the same pictures always give the same motions.
"""

import cv2
import numpy as np

_CORNERS = 600
_PATCH = 19  # The side of the square that describes a corner, in pixels.
_CLEARLY_NEAREST = 0.85  # A match's distance, as a share of the second best's.
_MIN_MATCHES = 8
_TOLERANCE = 2.0  # pixels
_MAX_MOTIONS = 6
# A camera does no more than this between two frames. A larger change is a cut.
_MAX_ZOOM = 1.6
_MAX_ROLL = np.radians(20)
_MAX_SHIFT = 0.4  # of the longer side


def find_motions(first: np.ndarray, second: np.ndarray) -> list[np.ndarray]:
    """3x3 homographies from one uint8 (H,W) picture to another, the best supported first. Unrelated ones have none."""
    starts, ends = _matched_corners(first, second)
    motions: list[np.ndarray] = []
    while len(starts) >= _MIN_MATCHES and len(motions) < _MAX_MOTIONS:
        similarity, fits = cv2.estimateAffinePartial2D(starts, ends, ransacReprojThreshold=_TOLERANCE, maxIters=500)
        if similarity is None or fits.sum() < _MIN_MATCHES:
            break
        motion = np.vstack([similarity, [0, 0, 1]])
        if not _is_plausible(motion, first.shape):
            break
        if not motions:
            homography, also_fits = cv2.findHomography(starts, ends, cv2.RANSAC, _TOLERANCE, maxIters=300)
            if homography is not None and also_fits.sum() > 1.2 * fits.sum() and _is_plausible(homography, first.shape):
                motions.append(homography)
        motions.append(motion)
        starts, ends = starts[fits[:, 0] == 0], ends[fits[:, 0] == 0]
    return motions


def find_zoom(first: np.ndarray, second: np.ndarray) -> float:
    """The logarithm of how many times larger the second picture shows things. It is 0 if they have no motion."""
    motions = find_motions(first, second)
    return float(np.log(abs(np.linalg.det(_at_centre(motions[0], first.shape)[1]))) / 2) if motions else 0.0


def _matched_corners(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two (N,2) arrays of points that look alike."""
    none = np.empty((0, 2), np.float32)
    if min(first.shape) < 2 * _PATCH:
        return none, none
    orb = cv2.ORB.create(_CORNERS, 1.2, 4, _PATCH // 2, patchSize=_PATCH, fastThreshold=8)
    described = []
    for picture in (first, second):
        corners = orb.detect(picture)
        for corner in corners:
            corner.angle = 0  # A camera rolls little, and upright descriptions are easier to tell apart.
        described.append(orb.compute(picture, corners))
    (starts, start_looks), (ends, end_looks) = described
    if min(len(starts), len(ends)) < _MIN_MATCHES:
        return none, none
    nearest = cv2.BFMatcher(cv2.NORM_HAMMING).knnMatch(start_looks, end_looks, 2)
    clear = [best for best, next_best in nearest if best.distance < _CLEARLY_NEAREST * next_best.distance]
    pairs = np.array([(starts[match.queryIdx].pt, ends[match.trainIdx].pt) for match in clear], np.float32)
    pairs = pairs.reshape(-1, 2, 2)
    return pairs[:, 0].copy(), pairs[:, 1].copy()


def _is_plausible(motion: np.ndarray, shape: tuple[int, ...]) -> bool:
    """Whether a camera could move the picture's centre so between two frames. A cut to a close-up goes further."""
    shift, (across, down) = _at_centre(motion, shape)
    is_rigid = all(1 / _MAX_ZOOM < np.hypot(*axis) < _MAX_ZOOM for axis in (across, down))
    is_upright = max(abs(np.arctan2(across[1], across[0])), abs(np.arctan2(down[0], down[1]))) < _MAX_ROLL
    return bool(is_rigid and is_upright and np.hypot(*shift) < _MAX_SHIFT * max(shape))


def _at_centre(motion: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """How far the picture's centre moves, and what a step across and a step down from it become."""
    centre = np.array(shape[::-1]) / 2
    moved, *beside = cv2.perspectiveTransform((centre + np.array([[0, 0], [1, 0], [0, 1]]))[None], motion)[0]
    return moved - centre, beside - moved
