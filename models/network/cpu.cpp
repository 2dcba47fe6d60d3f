// The CPU build of the fused kernels. NVRTC compiles the same headers for a GPU.
#include "inference.h"
#include "training/pixels.h"
#include "training/layers.h"
