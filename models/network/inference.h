// Every kernel of a stream, for one compilation.
#pragma once

#include "motion/background.h"
#include "paths/curves.h"
#include "rendering/enlarged.h"
#include "search/gate.h"
#include "splat/splat.h"
#include "stillness/lines.h"
#include "stillness/overlays.h"
#include "tracking/tracks.h"

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 750
#include "motion/matching.h"
#endif
