// The CPU build of the fused kernels. NVRTC compiles the same headers for a GPU.
#include "inference.h"
#include "training.h"
#include "training_layers.h"
