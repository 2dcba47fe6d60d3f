"""Pictures of any sizes in one flat buffer on the training device."""

import itertools
import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

import cv2
import torch
from torch import Tensor

from dain.training.data.clips import Frame, read_image

_LONGEST_SIDE = 1024  # Larger photographs are mostly noise and blur from one pixel to the next.
_MAX_STILLS = 400  # At that size they take up to 1.3 GB.


class FlatPictures(ABC):
    pixels: Tensor  # (N,3) uint8

    @abstractmethod
    def draw_pictures(self, count: int) -> Tensor:
        """(count,3): the offset, height and width of random pictures."""

    def crop(
        self, offset: Tensor, height: Tensor, width: Tensor, x: Tensor, y: Tensor, turned: Tensor | None = None
    ) -> Tensor:
        """Float RGB, (...,3,S,S), at whole coordinates x, (...,1,S), and y, (...,S,1).

        Frames are mirrored beyond their edges. Where `turned` is true, a crop's rows and columns change places.
        """
        across, down = _mirror(x, width), offset + _mirror(y, height) * width
        if turned is not None:
            across, down = torch.where(turned, down.mT, across), torch.where(turned, across.mT, down)
        return self.pixels[across + down].movedim(-1, -3).contiguous() / 255


class Stills(FlatPictures):
    """Photographs and drawings, as textures for generated scenes."""

    def __init__(self, paths: Sequence[Path], device: torch.device) -> None:
        if len(paths) > _MAX_STILLS:
            warnings.warn(f"using {_MAX_STILLS} of the {len(paths)} pictures, evenly spread", stacklevel=2)
            paths = [paths[index * len(paths) // _MAX_STILLS] for index in range(_MAX_STILLS)]
        pictures = [torch.from_numpy(_shrunk(read_image(path, "folder of pictures"))) for path in paths]
        self.pixels = torch.cat([picture.view(-1, 3) for picture in pictures]).to(device)
        offsets = itertools.accumulate((picture.numel() // 3 for picture in pictures), initial=0)
        rows = [(offset, *picture.shape[:2]) for offset, picture in zip(offsets, pictures, strict=False)]
        self._rows = torch.tensor(rows, device=device)

    def draw_pictures(self, count: int) -> Tensor:
        return self._rows[torch.randint(len(self._rows), (count,), device=self._rows.device)]


def _shrunk(picture: Frame) -> Frame:
    height, width = picture.shape[:2]
    share = min(1, _LONGEST_SIDE / max(height, width))
    size = max(1, round(share * width)), max(1, round(share * height))
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA).astype(picture.dtype)


def _mirror(index: Tensor, size: Tensor) -> Tensor:
    folded = index % (2 * size)
    return torch.minimum(folded, 2 * size - 1 - folded)
