"""Frames, flow and depth as pictures for a screen."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor

from dain.errors import DainError
from dain.media.colour_conversion import ColourConverter, ColourSpace
from dain.media.picture import BT709, HDR_TRANSFERS, SRGB_TRANSFER, PictureFormat
from dain.pipeline.colour.linear import colours_of
from dain.pipeline.device.placement import CPU
from dain.pipeline.still_areas import orientation

_JPEG = (cv2.IMWRITE_JPEG_QUALITY, 88, cv2.IMWRITE_JPEG_OPTIMIZE, 1)
_CHECKER_PIXELS = 8
_GBR = [1, 2, 0]
_LEAST_DEPTH_RANGE = 0.1  # In log depth. It keeps a flat scene's noise from filling the grey scale.


class Display:
    """Shows frames of one format as a player would: turned, mirrored, tone-mapped, and with square pixels."""

    def __init__(self, picture: PictureFormat) -> None:
        self._picture = picture
        self._colours = colours_of(picture, CPU)
        self._transposed, *self._signs = orientation(picture)
        is_hdr = picture.transfer in HDR_TRANSFERS
        self._to_sdr = ColourConverter(picture, ColourSpace(BT709, SRGB_TRANSFER)) if is_hdr else None

    def size(self, longest_side: int) -> tuple[int, int]:
        """Width and height on the screen, shrunk to fit."""
        width, height = self._picture.width * (self._picture.pixel_aspect or 1), self._picture.height
        scale = min(1, longest_side / max(width, height))
        size = max(1, round(width * scale)), max(1, round(height * scale))
        return size[::-1] if self._transposed else size

    def rgb(self, planes: Sequence[np.ndarray]) -> Tensor:
        """The frame as the network takes it."""
        packed = torch.from_numpy(np.concatenate([plane.ravel() for plane in planes]).view(np.uint8))
        rgb = torch.empty(self._colours.rgb_shape, dtype=torch.float32)
        self._colours.to_rgb(packed, rgb)
        return rgb

    def place(self, image: Tensor, size: tuple[int, int]) -> np.ndarray:
        """(1,C,H,W) as stored, to float32 (height,width,C) as shown."""
        pixels = np.ascontiguousarray(image[0].permute(1, 2, 0).float().cpu().numpy())
        stored_size = size[::-1] if self._transposed else size
        pixels = np.atleast_3d(cv2.resize(pixels, stored_size, interpolation=cv2.INTER_AREA))
        return (pixels.swapaxes(0, 1) if self._transposed else pixels)[:: self._signs[1], :: self._signs[0]]

    def place_flow(self, flow: Tensor, size: tuple[int, int]) -> np.ndarray:
        """The vectors turn with the picture, and stay in the source's pixels."""
        vectors = self.place(flow, size)
        return (vectors[..., ::-1] if self._transposed else vectors) * np.array(self._signs, np.float32)

    def frame(self, planes: Sequence[np.ndarray], size: tuple[int, int]) -> np.ndarray:
        """uint8 RGB. What is transparent shows a checkerboard."""
        pixels = self.place(self.rgb(planes), size)
        if self._to_sdr:
            gbr = torch.from_numpy(pixels[..., _GBR].clip(0, 1)).permute(2, 0, 1)
            pixels[..., _GBR] = self._to_sdr.convert_values(gbr).permute(1, 2, 0).numpy()
        if pixels.shape[2] == 4:
            squares = (np.indices((*pixels.shape[:2], 1)) // _CHECKER_PIXELS).sum(axis=0)
            checkers = 0.4 + 0.2 * (squares % 2)
            colour, alpha = pixels[..., :3], pixels[..., 3:]
            pixels = checkers * (1 - alpha) + colour * (1 if self._picture.is_linear else alpha)
        return _to_bytes(pixels)


def flow_scale(flows: Sequence[np.ndarray]) -> float:
    """One scale for the whole clip, so that colours compare between frames. A few wild vectors do not set it."""
    fastest = [np.percentile(np.linalg.norm(flow.astype(np.float32), axis=2), 99) for flow in flows]
    return max(1.0, round(float(np.percentile(fastest, 90)), 1)) if flows else 1.0


def colour_flow(flow: np.ndarray, scale: float) -> np.ndarray:
    """Red is to the right, and the hue runs clockwise from there."""
    u, v = np.moveaxis(flow.astype(np.float32), 2, 0)
    hsv = np.dstack([np.degrees(np.arctan2(v, u)) % 360, (np.hypot(u, v) / scale).clip(0, 1), np.ones_like(u)])
    return _to_bytes(cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB))


def nearness(inverse_depth: np.ndarray) -> np.ndarray:
    """Log inverse depth about its median, because only the ratios within a frame mean anything."""
    logs = np.log(inverse_depth.clip(1e-30, 1e30))
    return logs - np.median(logs)


def nearness_range(maps: Sequence[np.ndarray]) -> tuple[float, float]:
    low, high = np.mean([np.percentile(one.astype(np.float32), (1, 99)) for one in maps], axis=0) if maps else (0, 0)
    margin = max(0, _LEAST_DEPTH_RANGE - (high - low)) / 2
    return float(low - margin), float(high + margin)


def shade_nearness(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return _to_bytes((values.astype(np.float32) - low) / (high - low)).repeat(3, axis=2)


def jpeg(rgb: np.ndarray) -> bytes:
    encoded, content = cv2.imencode(".jpg", rgb[..., ::-1], _JPEG)
    if not encoded:
        raise DainError(f"OpenCV could not encode a picture of {rgb.shape[1]}x{rgb.shape[0]} as JPEG")
    return content.tobytes()


def _to_bytes(pixels: np.ndarray) -> np.ndarray:
    return (255 * np.nan_to_num(pixels).clip(0, 1) + 0.5).astype(np.uint8)
