// Every kernel of a stream, for one compilation.
#pragma once

#include "curves.h"
#include "enlarged.h"
#include "search.h"
