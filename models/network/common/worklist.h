// Sparse work in two steps (worklist.py): one kernel lists the few places that have any, and the next shares them out.
// Over all places, many of a GPU's blocks would hold their registers for a slow thread or two.
// A list comes in any order, so no item's result may depend on another's.
#pragma once

#include "common/vectors.h"

struct Worklist {
    int* count;  // The items follow it.
    int64 rows;  // in the extent of a kernel that shares them

#ifdef __CUDACC_RTC__
    DEVICE void add(int item) const { count[1 + atomicAdd(count, 1)] = item; }

    // Calls visit(item, lane) for thread (x, y). LANES threads take each item together.
    template <int LANES, class Visit> DEVICE void share(int x, int y, Visit visit) const {
        const int listed = *count;
        for (int i = (WARP * y + x) / LANES; i < listed; i += WARP / LANES * int(rows)) visit(count[1 + i], x % LANES);
    }
#else
    DEVICE void add(int item) const { count[__atomic_add_fetch(count, 1, __ATOMIC_RELAXED)] = item; }

    template <int LANES, class Visit> DEVICE void share(int, int y, Visit visit) const {
        static_assert(LANES == 1, "a CPU's threads work alone");
        for (int64 i = *count * int64(y) / rows, end = *count * int64(y + 1) / rows; i < end; ++i) visit(count[1 + i], 0);
    }
#endif
};
