// Sparse work in two steps (worklist.py): one kernel lists the few places that have any, and the next shares them out.
// Over all places, many of a GPU's blocks would hold their registers for a slow thread or two.
// A list comes in any order, so no item's result may depend on another's.
#pragma once

#include "common/vectors.h"

struct Worklist {
    int* count;  // The items follow it.
    int64 rows;  // in the extent of a kernel that shares them

    DEVICE void add(int item) const { count[count_up(count)] = item; }

#ifdef __CUDACC_RTC__
    // Calls visit(item, lane) for thread (x, y). LANES threads take each item together. A block takes one stretch
    // of the list, as items that were listed together tend to read the same memory.
    template <int LANES, class Visit> DEVICE void share(int x, int, Visit visit) const {
        const uint32 listed = *count, teams = WARP / LANES * blockDim.y, all_teams = WARP / LANES * uint32(rows);
        const uint32 stretch = (listed + all_teams - 1) / all_teams * teams, start = blockIdx.y * stretch;
        for (uint32 i = start + (WARP * threadIdx.y + x) / LANES; i < lesser(start + stretch, listed); i += teams)
            visit(count[1 + i], x % LANES);
    }
#else
    template <int LANES, class Visit> DEVICE void share(int, int y, Visit visit) const {
        static_assert(LANES == 1, "a CPU's threads work alone");
        for (int64 i = *count * int64(y) / rows, end = *count * int64(y + 1) / rows; i < end; ++i) visit(count[1 + i], 0);
    }
#endif
};
