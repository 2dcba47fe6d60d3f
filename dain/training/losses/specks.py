"""A viewer sees one speck in a clean picture, though a mean error hardly counts it."""

from torch import Tensor
from torch.nn import functional as F

_WEIGHT = 0.02
_UNSEEN_ERROR = 0.1
_TILE = 64  # pixels
_ONE_SPECK = 1e-3  # about the mean that it gives a tile


def speck_loss(errors: Tensor) -> Tensor:
    """From each pixel's error, (B,1,H,W). A wrong pixel costs the more, the fewer others are wrong around it."""
    tiles = F.avg_pool2d((errors - _UNSEEN_ERROR).relu(), min(_TILE, errors.shape[-1]), ceil_mode=True)
    return _WEIGHT * (tiles / _ONE_SPECK).log1p().mean()
