// Every kernel of a stream, for the CPU's build.
#pragma once

#include "blocks/library.h"
#include "motion/background.h"
#include "paths/curves.h"
#include "rendering/enlarged.h"
#include "rendering/quads.h"
#include "rendering/skipping.h"
#include "search/gate.h"
#include "splat/splat.h"
#include "stillness/lines.h"
#include "stillness/lookalikes.h"
#include "stillness/overlays.h"
#include "tracking/drawing.h"
