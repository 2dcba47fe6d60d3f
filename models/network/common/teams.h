// Sparse work: few cells have any, but those have much. On a GPU a team of lanes shares each cell, as one thread alone
// would wait long for its loads. On a CPU a team is one thread. x counts the lanes of all teams (`team_extent`),
// unless they share a worklist.
#pragma once

#include "common/vectors.h"

#ifdef __CUDACC_RTC__
constexpr int TEAM = GPU_TEAM, LARGE_TEAM = WARP;

// Every lane gets the result, and in the same order of sums.
template <int SIZE, class N, class Combine> DEVICE N across_team(N value, Combine combine) {
    const uint32 lanes = ~0u >> (WARP - SIZE) << (threadIdx.x % WARP / SIZE * SIZE);
    UNROLL for (int step = SIZE / 2; step > 0; step /= 2) value = combine(value, __shfl_xor_sync(lanes, value, step));
    return value;
}
#else
constexpr int TEAM = 1, LARGE_TEAM = 1;
template <int SIZE, class N, class Combine> DEVICE N across_team(N value, Combine) { return value; }
#endif

template <int SIZE = TEAM, class N> DEVICE N team_sum(N value) { return across_team<SIZE>(value, [](N a, N b) { return a + b; }); }
template <int SIZE = TEAM, class N> DEVICE N team_largest(N value) { return across_team<SIZE>(value, [](N a, N b) { return greater(a, b); }); }

// Calls visit(x, y) for this lane's share of a box, whose last column and row count too.
template <class Visit> DEVICE void share_box(int lane, int left, int top, int right, int bottom, Visit visit) {
    const int width = right - left + 1;
    for (int i = lane; i < width * (bottom - top + 1); i += TEAM) visit(left + i % width, top + i / width);
}
