// Which tiles need the last two blocks (skipping.py).
#pragma once

#include "common/teams.h"
#include "paths/paths.h"

// A team takes one tile of the synthesis block. Four of those make one of the block before it.
template <class T> struct FindHardTiles {
    const float *differences, *details;  // four for each cell of the paths
    const float* time;
    Paths paths;
    uint8* half_tiles;
    int64 half_across;
    uint8* quarter_tiles;  // all 0 so far
    int64 quarter_across;

    DEVICE float mean(const float* quads, int x, int y) const {
        const Float4 v = load4(quads + 4 * int64(paths.size.clamped(x, y)));
        return ((v[0] + v[1]) + (v[2] + v[3])) * 0.25f;
    }

    DEVICE void operator()(int thread, int y, int) const {
        constexpr int SIDE = REGION_TILE / 2;
        const int x = thread / TEAM;
        float difference = 0, detail = 0;
        for (int i = thread % TEAM; i < SIDE; i += TEAM) {
            const int column = lesser(SIDE * x + i, int(paths.size.width) - 1);
            Float4 flow[SIDE];  // They come first, so that their loads overlap.
            UNROLL for (int j = 0; j < SIDE; ++j) flow[j] = flows(paths.at(column, SIDE * y + j), *time) * 0.25f;
            UNROLL for (int j = 0; j < SIDE; ++j) difference += mean(differences, column, SIDE * y + j), detail += mean(details, column, SIDE * y + j);
            UNROLL for (int j = 0; j < SIDE; ++j) {
                const int row = lesser(SIDE * y + j, int(paths.size.height) - 1);
                UNROLL for (int lane = 0; lane < 4; lane += 2)
                    difference += mean(differences, column - whole(flow[j][lane]), row - whole(flow[j][lane + 1])) > CLASH / 8 ? CLASH : 0;
            }
        }
        difference = team_sum(difference) * (1.0f / (SIDE * SIDE)), detail = team_sum(detail) * (1.0f / (SIDE * SIDE));
        const bool is_hard = !(difference <= EASY_NOISE + detail * (EASY_SHARE + EASY_SHARE_GROWTH * detail));
        if (thread % TEAM != 0) return;
        half_tiles[y * half_across + x] = is_hard;
        if (is_hard) quarter_tiles[y / 2 * quarter_across + x / 2] = 1;
    }
};
FUSED_KERNEL(find_hard_tiles, FindHardTiles)
