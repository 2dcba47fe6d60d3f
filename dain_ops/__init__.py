"""Differentiable ops for frame interpolation, with CUDA, CPU and PyTorch back ends."""

from .correlations.cost_volumes import Correlation, SpatialCorrelationSampler, correlation, spatial_correlation_sample
from .correlations.local_attention import LocalAttention, TorchLocalAttention, f_similar, f_weighting
from .projections import (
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
from .registration import backend
from .runtime import BackendStatus, KernelError, ReferenceBackendWarning
from .separable import SeparableConvFlowModule, SeparableConvModule, separable_conv, separable_conv_flow
from .splat import AdaptiveWeightInterpolationModule, adaptive_weight_interpolation
from .warps import (
    FilterInterpolationModule,
    InterpolationChModule,
    InterpolationModule,
    filter_interpolation,
    interpolation,
    interpolation_ch,
)

__all__ = [
    "AdaptiveWeightInterpolationModule",
    "BackendStatus",
    "Correlation",
    "DepthFlowProjectionModule",
    "FilterInterpolationModule",
    "FlowProjectionModule",
    "InterpolationChModule",
    "InterpolationModule",
    "KernelError",
    "LocalAttention",
    "MinDepthFlowProjectionModule",
    "ReferenceBackendWarning",
    "SeparableConvFlowModule",
    "SeparableConvModule",
    "SpatialCorrelationSampler",
    "TorchLocalAttention",
    "WeightedFlowProjectionModule",
    "adaptive_weight_interpolation",
    "backend",
    "correlation",
    "depth_flow_projection",
    "f_similar",
    "f_weighting",
    "filter_interpolation",
    "flow_projection",
    "interpolation",
    "interpolation_ch",
    "minDepthFlowProjectionModule",
    "min_depth_flow_projection",
    "separable_conv",
    "separable_conv_flow",
    "spatial_correlation_sample",
    "weighted_flow_projection",
]
