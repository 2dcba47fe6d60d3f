// Which pixels changed between two frames, and which patches did not (plain.py).
#pragma once

#include "common/frames.h"
#include "common/masks.h"

DEVICE float change(Float4 a, Float4 b) { return largest4(absolute(a - b)); }
DEVICE bool differ(Float4 a, Float4 b, float limit) { return any_above(absolute(a - b), limit); }
DEVICE float alike(Float4 a, Float4 b) {
    return clamp((ALIKE_WITHIN - change(a, b)) * (1 / (ALIKE_WITHIN - EQUAL_WITHIN)), 0.0f, 1.0f);
}

template <class Pixels> struct FindChanges {
    const Pixels *first, *second;
    uint8* changed;
    Size bytes;

    DEVICE void operator()(int thread, int y, int) const {
        const int byte = bytes.at(thread / THREADS_PER_BYTE, y);
        write_byte(changed + byte, [&](int bit) {
            return differ(pixel(first, 8 * byte + bit), pixel(second, 8 * byte + bit), EQUAL_WITHIN);
        });
    }
};
FRAME_KERNEL(find_changes, FindChanges)

template <class T> struct FindFrozen {
    const uint8* changed;
    uint8* frozen;
    Size bytes;

    static DEVICE uint32 widen(uint32 bits) { return bits | bits << 1 | bits << 2 | bits >> 1 | bits >> 2; }
    DEVICE bool has_row(int y) const { return y >= 0 && y < int(bytes.height); }

    DEVICE void operator()(int x, int y, int) const {
        const bool has_left = x > 0, has_right = x + 1 < int(bytes.width);
        uint32 rows[9];
        UNROLL for (int i = 0; i < 9; ++i) rows[i] = with_neighbours(changed, bytes, x, y + i - 4, 0);
        uint32 calm = 0;
        UNROLL for (int i = 0; i < 5; ++i)
            if (has_row(y + i - 2)) calm |= ~widen(rows[i] | rows[i + 1] | rows[i + 2] | rows[i + 3] | rows[i + 4]);
        calm &= (has_left ? 0xff : 0) | 0xff00 | (has_right ? 0xff0000 : 0);
        frozen[bytes.at(x, y)] = uint8(widen(calm) >> 8);
    }
};
FUSED_KERNEL(find_frozen, FindFrozen)
