// The CPU build of the kernel that draws generated scenes.
#include "compositing.h"
