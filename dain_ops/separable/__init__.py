"""SeparableConv, which gives each pixel its own pair of 1-D filters, and the flow that those filters imply."""

from .ops import SeparableConvFlowModule, SeparableConvModule, separable_conv, separable_conv_flow

__all__ = ["SeparableConvFlowModule", "SeparableConvModule", "separable_conv", "separable_conv_flow"]
