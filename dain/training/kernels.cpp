// The CPU build of the kernels that draw generated scenes and measure errors.
#include "compositing.h"
#include "measures.h"
