// The CPU build of the fused kernels. NVRTC compiles the same headers for a GPU.
#include "csrc/inference.h"
#include "csrc/training.h"
#include "csrc/training_layers.h"
