"""The flow projections: each moves a flow to where it lands, and turns it round."""

from .ops import (
    DepthFlowProjectionModule,
    FlowProjectionModule,
    MinDepthFlowProjectionModule,
    WeightedFlowProjectionModule,
    depth_flow_projection,
    flow_projection,
    min_depth_flow_projection,
    minDepthFlowProjectionModule,
    weighted_flow_projection,
)

__all__ = [
    "DepthFlowProjectionModule",
    "FlowProjectionModule",
    "MinDepthFlowProjectionModule",
    "WeightedFlowProjectionModule",
    "depth_flow_projection",
    "flow_projection",
    "minDepthFlowProjectionModule",
    "min_depth_flow_projection",
    "weighted_flow_projection",
]
