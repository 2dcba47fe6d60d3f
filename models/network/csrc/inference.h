// Every kernel of a stream, for one compilation.
#pragma once

#include "curves.h"
#include "draft.h"
#include "enlarged.h"
#include "lines.h"
#include "search.h"

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 750
#include "warp_matches.h"
#endif
