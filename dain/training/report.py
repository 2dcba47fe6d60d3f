"""What a run shows: a progress bar, validation scores and, if asked, TensorBoard curves and pictures."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from dain.errors import InputError
from dain.models import Interpolator
from dain.training.data.clips import Triplet
from dain.training.evaluation import Scores, mean_scores, predict_middle, score_each

_SAMPLE_PICTURES = 4


class Report:
    def __init__(self, triplets: Sequence[Triplet], progress: float, tensorboard_folder: Path | None) -> None:
        self._triplets = triplets
        self._board = None if tensorboard_folder is None else _open_board(tensorboard_folder)
        layout = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
        self._bar = tqdm(total=1.0, initial=progress, bar_format=layout, mininterval=0.2 if sys.stderr.isatty() else 20)

    def loss(self, step: int, progress: float, loss: float) -> None:
        self._bar.set_postfix_str(f"step {step}, loss {loss:.5f}", refresh=False)
        self._bar.update(progress - self._bar.n)
        if self._board is not None:
            self._board.add_scalar("loss", loss, step)

    def validate(self, model: Interpolator, step: int, label: str) -> Scores:
        model.eval()
        scores = mean_scores([scores for _, scores in score_each(model, self._triplets)])
        self._bar.write(f"validation {label} (step {step}, {len(self._triplets)} triplets): {scores}", sys.stderr)
        if self._board is not None:
            for name, value in scores._asdict().items():
                self._board.add_scalar(f"validation/{name}", value, step)
            for index, triplet in enumerate(self._triplets[:: -(-len(self._triplets) // _SAMPLE_PICTURES)]):
                picture = np.hstack([predict_middle(model, triplet), triplet.middle])
                self._board.add_image(f"result and truth/{index}", picture, step, dataformats="HWC")
        model.train()
        return scores

    def close(self) -> None:
        self._bar.close()
        if self._board is not None:
            self._board.close()


def _open_board(folder: Path) -> Any:
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError as error:
        raise InputError("--tensorboard needs the tensorboard package: run `pip install tensorboard`") from error
    return SummaryWriter(str(folder))
