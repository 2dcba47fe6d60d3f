// The CPU build of the fused kernels. NVRTC compiles the same header for a GPU.
#include "rendering.h"
