// Captions and logos that stay put (overlays.py).
#pragma once

#include "quads.h"

// A changed pixel adds 1 to its tile's balance, and an unchanged one takes 2.
template <class T> struct WeighTiles {
    const uint8* changed;
    Size bytes;
    int* balances;
    Size tiles;

    DEVICE void operator()(int x, int y, int) const {
        const int right = lesser(TILE / 8 * (x + 1), int(bytes.width)), bottom = lesser(TILE * (y + 1), int(bytes.height));
        int balance = 0;
        for (int row = TILE * y; row < bottom; ++row)
            for (int column = TILE / 8 * x; column < right; ++column)
                balance += 3 * count_bits(changed[bytes.at(column, row)]) - 2 * 8;
        balances[tiles.at(x, y)] = balance;
    }
};
FUSED_KERNEL(weigh_tiles, WeighTiles)

template <class T> struct FindOverlays {
    FramePair frames;
    const uint8* changed;
    Size bytes;
    const int* balances;
    Size tiles;
    uint8* overlays;

    // What lies outside the frame counts as changed.
    DEVICE uint32 unchanged_around(int x, int y) const { return ~with_neighbours(changed, bytes, x, y, 255); }

    DEVICE uint32 in_patch(int x, int y) const {
        const uint32 own = unchanged_around(x, y);
        const uint32 above = own & unchanged_around(x, y - 1), below = own & unchanged_around(x, y + 1);
        return ((above & (above << 1 | above >> 1)) | (below & (below << 1 | below >> 1))) >> 8 & 255;
    }

    DEVICE uint32 in_line(int x, int y) const {
        static_assert(SHORTEST_LINE <= 9, "a line must not reach past the next byte");
        const uint32 own = unchanged_around(x, y);
        uint32 rows[2 * SHORTEST_LINE - 1], starts = own, found = 0;
        UNROLL for (int i = 0; i < 2 * SHORTEST_LINE - 1; ++i) rows[i] = unchanged_around(x, y + i - (SHORTEST_LINE - 1));
        UNROLL for (int i = 1; i < SHORTEST_LINE; ++i) starts &= (own & 0xffffff) >> i;
        UNROLL for (int top = 0; top < SHORTEST_LINE; ++top) {
            uint32 upright = own;
            UNROLL for (int i = 0; i < SHORTEST_LINE; ++i) upright &= rows[top + i];
            found |= upright | starts << top;
        }
        return found >> 8 & 255;
    }

    DEVICE bool is_amid_motion(int x, int y) const {
        const int right = lesser(x + WINDOW_REACH + 1, int(tiles.width));
        int balance = 0;
        for (int row = greater(y - WINDOW_REACH, 0); row < lesser(y + WINDOW_REACH + 1, int(tiles.height)); ++row)
            for (int column = greater(x - WINDOW_REACH, 0); column < right; ++column)
                balance += balances[tiles.at(column, row)];
        return balance > 0;
    }

    DEVICE bool stands_out(int x, int y) const {
        const Float4 ink = pixel(frames.first, frames.size.at(x, y));
        int votes = 0;
        for (int reach = 5; reach <= 20; reach *= 2) {
            // The fifth voter is the pixel itself. It did not change, so it abstains.
            UNROLL for (int i = 0; i < 9; ++i) {
                const int voter = frames.size.clamped(x + reach * (i % 3 - 1), y + reach * (i / 3 - 1));
                if (!bit_at(changed, voter)) continue;
                const float first = change(pixel(frames.first, voter), ink), second = change(pixel(frames.second, voter), ink);
                votes += lesser(first, second) > STANDS_OUT_FROM ? 1 : -1;
            }
        }
        return votes > 0;
    }

    DEVICE void operator()(int x, int y, int) const {
        const uint32 candidates = changed[bytes.at(x, y)] == 255 ? 0 : in_patch(x, y) | in_line(x, y);
        uint32 found = 0;
        if (candidates && is_amid_motion(8 * x / TILE, y / TILE))
            for (int i = 0; i < 8; ++i) found |= uint32((candidates >> i & 1) && stands_out(8 * x + i, y)) << i;
        overlays[bytes.at(x, y)] = uint8(found);
    }
};
FUSED_KERNEL(find_overlays, FindOverlays)
