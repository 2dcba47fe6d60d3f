"""The network of Bao et al., "Depth-Aware Video Frame Interpolation" (CVPR 2019).

Attribute names and the nesting of modules are dictated by the keys of the authors' checkpoint.
"""

from dain.models.paper.paper_dain import PaperDain
from dain.models.paper.published import load_published_state

__all__ = ["PaperDain", "load_published_state"]
