// The steps of splat.cpp that go through windows and bins, for float32 sums of CHANNELS channels: at most three.
// Each launch serves both directions, side by side, so that they share the images' way through the cache.
//
// Python defines CLAMPED too: whether the roots of confidences and weights stop at 0.
#include "splat/splat_forward.h"
#include "splat/splat_backward.h"
