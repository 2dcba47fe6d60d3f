"""What all rows share: the device, the model, the inputs, and the network's own rate."""

import contextlib
import functools
import shutil
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

import dain
from dain.media.picture import Layout, PictureFormat
from dain.options import Settings
from dain.pipeline.device.model_settings import choose_model_settings

from . import parts
from .clips import LAP, Clips
from .costs import Cost, Size


class Bench:
    clips: Clips

    def __init__(self, clip: Path, device: torch.device, model: str, folder: Path) -> None:
        self.device, self.model_name, self.model = device, model, dain.load_model(model, device)
        self.folder, self.stack = folder, contextlib.ExitStack()
        self._clips = functools.cache(lambda size: Clips(clip, size, self._new_folder("x".join(map(str, size)))))
        self._per_frame = functools.cache(self._per_frame)

    def start_row(self, size: Size) -> None:
        self.clips = self._clips(size)
        if self.device.type == "cpu":  # A shared core's speed drifts by a third, so each row times the network anew.
            self._per_frame.cache_clear()

    def empty_folder(self) -> Path:
        """For an output. The last one's files are deleted now, so that no run pays for that."""
        shutil.rmtree(self.folder / "output", ignore_errors=True)
        return self._new_folder("output")

    def _new_folder(self, name: str) -> Path:
        (self.folder / name).mkdir()
        return self.folder / name

    def tensor(self, pixels: np.ndarray) -> Tensor:
        return (torch.from_numpy(pixels).to(self.device).permute(2, 0, 1)[None] / 255).contiguous()

    def network(self, pairs: int, renders: int, curves: bool = True, is_hand_held: bool = False) -> Cost:
        """The network alone, for so many new frames in so many pairs, at the scale that a job would choose."""
        picture = PictureFormat(*self.clips.size, Layout("rgb"))
        chosen = choose_model_settings(self.model, picture, Settings(curves=curves), is_hand_held)
        return self._per_frame(self.clips, max(1, round(renders / pairs)), chosen.scale, chosen.curves) * renders

    def _per_frame(self, clips: Clips, per_pair: int, scale: float, curves: bool) -> Cost:
        frames = list(map(self.tensor, clips.arrays(LAP // 2 + 1)))
        return parts.network_per_frame(self.model.stream(scale=scale, curves=curves), frames, per_pair, curves)
