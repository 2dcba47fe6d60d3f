// The CPU build of the kernels that draw generated scenes and measure errors.
#include "scenes/compositing.h"
#include "losses/measures.h"
