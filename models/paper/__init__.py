"""The network of Bao et al., "Depth-Aware Video Frame Interpolation" (CVPR 2019).

Attribute names and the nesting of modules are dictated by the keys of the authors' checkpoint.
"""

from dain.models.paper.checkpoint import load_published_state
from dain.models.paper.network import PaperDain

__all__ = ["PaperDain", "load_published_state"]
