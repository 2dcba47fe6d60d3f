// Every kernel of a stream, for one compilation.
#pragma once

#include "csrc/curves.h"
#include "csrc/draft.h"
#include "csrc/enlarged.h"
#include "csrc/lines.h"
#include "csrc/search.h"

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 750
#include "csrc/warp_matches.h"
#endif
