"""How the camera moved between two photos, and a smooth way from the one view to the other.

A homography here maps pixel coordinates, in which the middle of the top left pixel is (0, 0).
"""

import functools
from dataclasses import dataclass

import cv2
import numpy as np

_MATCHED_SIDE, _FEATURES, _DISTINCT_MATCH = 800, 2000, 0.8
_TOLERANCE = 0.01  # Of the longer side. It is wide, because near things move otherwise than far ones.
_MIN_MATCHES, _MIN_SPREAD = 16, 0.08  # The matches that agree must span this share of the picture.
_MAX_STRETCH = 2.0  # Of a side, from one photo to the other.
_TIMES = np.linspace(0, 1, 33)
_ZOOMS = 1.005 ** np.arange(140)  # Up to 2.


@dataclass(frozen=True, eq=False)
class CameraPath:
    """`homography` maps the first photo onto the second. Both have this width and height."""

    homography: np.ndarray
    size: tuple[int, int]

    @property
    def travel(self) -> float:
        """How far the fastest corner moves, as a share of the longer side."""
        corners = corners_of(self.size)
        return float(np.linalg.norm(transform(self.homography, corners) - corners, axis=1).max()) / max(self.size)

    def view(self, t: float) -> np.ndarray:
        """From the first photo to the view at t. It zooms in on the way, just enough that the photos always fill it."""
        return self._zoomed(1 + self._zoom_halfway * 4 * t * (1 - t)) @ self.plain_view(t)

    def plain_view(self, t: float) -> np.ndarray:
        """The same with no zoom. It turns at an even pace, as corners that moved straight would shrink the picture."""
        corners = corners_of(self.size)
        middle = corners.mean(axis=0)
        start, end = ((points - middle) @ (1, 1j) for points in (corners, transform(self.homography, corners)))
        shift = end.mean()
        turn = np.vdot(start, end) / np.vdot(start, start)  # Its length is the scale.
        now = turn**t * ((1 - t) * start + t * (end - shift) / turn) + t * shift
        moved = np.column_stack([now.real, now.imag]) + middle
        return cv2.getPerspectiveTransform(corners.astype(np.float32), moved.astype(np.float32))

    def _zoomed(self, zoom: float) -> np.ndarray:
        across, down = corners_of(self.size).mean(axis=0) * (1 - zoom)
        return np.array([[zoom, 0, across], [0, zoom, down], [0, 0, 1]])

    @functools.cached_property
    def _zoom_halfway(self) -> float:
        corners = corners_of(self.size)
        middle = corners.mean(axis=0)
        edges = np.linspace(corners, np.roll(corners, 1, axis=0), 32).reshape(-1, 2) - middle
        outlines = (edges / _ZOOMS[:, None, None] + middle).reshape(-1, 2)
        most = 0.0
        for t in _TIMES[1:-1]:
            in_first = transform(np.linalg.inv(self.plain_view(t)), outlines)
            is_seen = self._is_inside(in_first) | self._is_inside(transform(self.homography, in_first))
            zoom = min(_ZOOMS[is_seen.reshape(len(_ZOOMS), -1).all(axis=1)], default=_ZOOMS[-1])
            most = max(most, (zoom - 1) / (4 * t * (1 - t)))
        return most

    def _is_inside(self, points: np.ndarray) -> np.ndarray:
        """With a pixel to spare, so that a level pan needs no zoom."""
        return np.all((points >= -1) & (points <= self.size), axis=1)


def corners_of(size: tuple[int, int]) -> np.ndarray:
    right, bottom = size[0] - 1, size[1] - 1
    return np.array([(0, 0), (right, 0), (right, bottom), (0, bottom)], float)


def transform(homography: np.ndarray, points: np.ndarray) -> np.ndarray:
    return cv2.perspectiveTransform(points[None], homography)[0]


def find_camera_path(first: np.ndarray, second: np.ndarray) -> CameraPath | None:
    """From two grey pictures of floats in 0..1. None unless they are two views of one scene."""
    size = first.shape[1], first.shape[0]
    start, end = _matches(first, second)
    if len(start) < _MIN_MATCHES:
        return None
    tolerance = _TOLERANCE * max(size)
    homography, agree = cv2.findHomography(start, end, cv2.RANSAC, tolerance)
    if homography is None or not _is_plausible(homography, size):  # Matches in one part of the picture say too little.
        similarity, agree = cv2.estimateAffinePartial2D(start, end, ransacReprojThreshold=tolerance)
        if similarity is None or not _is_plausible(homography := np.vstack([similarity, (0, 0, 1)]), size):
            return None
    agreeing = start[agree.ravel() > 0]
    if len(agreeing) < _MIN_MATCHES or cv2.contourArea(cv2.convexHull(agreeing)) < _MIN_SPREAD * first.size:
        return None
    return CameraPath(homography, size)


def _matches(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Points in the first picture, and the same things' points in the second."""
    scale = min(1, _MATCHED_SIDE / max(first.shape))
    (points, looks), (other_points, other_looks) = (_features(picture, scale) for picture in (first, second))
    if min(len(points), len(other_points)) < _MIN_MATCHES:
        return points[:0], points[:0]
    nearest = cv2.BFMatcher().knnMatch(looks, other_looks, k=2)
    found = [best for best, rival in nearest if best.distance < _DISTINCT_MATCH * rival.distance]
    return points[[match.queryIdx for match in found]], other_points[[match.trainIdx for match in found]]


def _features(picture: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
    """SIFT's points and descriptors. Equalising first gives two exposures the same ones."""
    size = max(1, round(picture.shape[1] * scale)), max(1, round(picture.shape[0] * scale))
    small = cv2.resize(picture, size, interpolation=cv2.INTER_AREA)
    levels = cv2.equalizeHist(np.rint(np.nan_to_num(small).clip(0, 1) * 255).astype(np.uint8))
    found, looks = cv2.SIFT.create(_FEATURES).detectAndCompute(levels, None)
    points = np.array([point.pt for point in found]).reshape(-1, 2)
    return ((points + 0.5) * picture.shape[::-1] / size - 0.5).astype(np.float32), looks


def _is_plausible(homography: np.ndarray, size: tuple[int, int]) -> bool:
    """Whether it keeps the picture whole, unmirrored and near its size."""
    corners = corners_of(size)
    moved = transform(homography, corners)
    before, after = (np.linalg.norm(np.roll(points, 1, axis=0) - points, axis=1) for points in (corners, moved))
    is_in_front = np.all(np.column_stack([corners, np.ones(4)]) @ homography[2] > 0)
    is_near_size = np.all((after < before * _MAX_STRETCH) & (before < after * _MAX_STRETCH))
    return bool(is_in_front and is_near_size and np.linalg.det(homography) > 0)
