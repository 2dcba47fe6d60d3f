// The cells on which a block runs. It takes the others for padding, like those outside the picture.
#pragma once

#include "kernel.h"

struct Region {
    const uint8* tiles;  // 1 for each square of REGION_TILE cells that belongs to it. Null stands for all.
    int64 across;

    // For cells within the picture.
    DEVICE bool has(int x, int y) const { return !tiles || tiles[uint32(y) / REGION_TILE * uint32(across) + uint32(x) / REGION_TILE]; }
    DEVICE bool has_any(int left, int top, int right, int bottom) const {
        for (int y = top - top % REGION_TILE; y <= bottom; y += REGION_TILE)
            for (int x = left - left % REGION_TILE; x <= right; x += REGION_TILE)
                if (has(x, y)) return true;
        return false;
    }
};
