"""Converts images from one ICC colour profile to another, for mixed sequences and for players that read none."""

import io

import numpy as np
from PIL import Image, ImageCms

from dain.media.picture import Layout

_PROBE_LEVELS = np.arange(0, 256, 17, dtype=np.uint8)
# Red, green and blue in XYZ, adapted to D50 as in every profile.
_P3_COLORANTS = ((0.5151, 0.2412, -0.0011), (0.2920, 0.6922, 0.0419), (0.1571, 0.0666, 0.7841))


class ProfileConverter:
    """An image with no profile is sRGB. Raises ValueError for profiles that do not describe this layout."""

    def __init__(self, source: bytes | None, target: bytes | None, layout: Layout) -> None:
        self._order = [0] if layout.family == "gray" else [2, 0, 1]  # FFmpeg's planes are green, blue and red.
        self._peak = (1 << layout.depth) - 1
        mode = "L" if layout.family == "gray" else "RGB"
        try:
            self._transform = ImageCms.buildTransform(_opened(source), _opened(target), mode, mode)
        except (ImageCms.PyCMSError, OSError) as error:
            raise ValueError(f"the profiles are not for {mode} pictures") from error

    @property
    def changes_colours(self) -> bool:
        """Programs embed many versions of the same profile, sRGB above all."""
        probe = np.stack(np.meshgrid(*[_PROBE_LEVELS] * len(self._order)), axis=-1).reshape(1, -1, len(self._order))
        return bool(np.abs(self._apply(probe).astype(int) - probe).max() > 1)

    def convert(self, planes: list[np.ndarray]) -> list[np.ndarray]:
        """Pillow converts 8 bits. Deeper samples move by as much as their nearest 8-bit colour does."""
        samples, step = np.dstack([planes[index] for index in self._order]).astype(np.float32), self._peak / 255
        coarse = np.rint(samples / step).astype(np.uint8)
        samples += (self._apply(coarse).astype(np.float32) - coarse) * step
        converted = np.rint(samples).clip(0, self._peak).astype(planes[0].dtype)
        colours = {index: np.ascontiguousarray(converted[..., at]) for at, index in enumerate(self._order)}
        return [colours.get(index, plane) for index, plane in enumerate(planes)]

    def _apply(self, pixels: np.ndarray) -> np.ndarray:
        image = Image.fromarray(pixels if len(self._order) > 1 else pixels[..., 0])
        return np.asarray(self._transform.apply(image)).reshape(pixels.shape)


def is_display_p3(profile: bytes | None) -> bool:
    """Whether it has the primaries of P3 and the curve of sRGB, as the profiles of phones do."""
    try:
        opened = _opened(profile).profile
        greys = [_PROBE_LEVELS[None]] * 3
        converted = ProfileConverter(profile, None, Layout("rgb")).convert(greys)
    except (ValueError, OSError):
        return False
    colorants = [pair[0] for pair in (opened.red_colorant, opened.green_colorant, opened.blue_colorant) if pair]
    has_primaries = len(colorants) == 3 and np.allclose(colorants, _P3_COLORANTS, atol=0.005)
    return has_primaries and np.allclose(np.array(converted, int), greys, atol=2)


def _opened(profile: bytes | None) -> ImageCms.ImageCmsProfile:
    return ImageCms.ImageCmsProfile(io.BytesIO(profile) if profile else ImageCms.createProfile("sRGB"))
