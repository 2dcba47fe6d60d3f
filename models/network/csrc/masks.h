// Masks hold one bit a pixel, the leftmost in a byte's lowest bit.
#pragma once

#include "sampling.h"

DEVICE bool bit_at(const uint8* mask, int index) { return mask[index >> 3] >> (index & 7) & 1; }

DEVICE int count_bits(uint32 byte) {
    const uint32 pairs = byte - (byte >> 1 & 0x55), fours = (pairs & 0x33) + (pairs >> 2 & 0x33);
    return int((fours & 15) + (fours >> 4));
}

// Byte (x, y) in bits 8 to 15, between its two neighbours. Any byte beyond the mask reads as `outside`.
DEVICE uint32 with_neighbours(const uint8* mask, Size bytes, int x, int y, uint32 outside) {
    if (y < 0 || y >= int(bytes.height)) return outside * 0x010101;
    const uint8* middle = mask + bytes.at(x, y);
    return (x > 0 ? middle[-1] : outside) | middle[0] << 8 | (x + 1 < int(bytes.width) ? middle[1] : outside) << 16;
}
