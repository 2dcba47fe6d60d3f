// Masks hold one bit a pixel, the leftmost in a byte's lowest bit.
#pragma once

#include "common/sampling.h"
#include "common/worklist.h"

DEVICE bool bit_at(const uint8* mask, int index) { return mask[index >> 3] >> (index & 7) & 1; }

DEVICE int count_bits(uint32 bits) {
    const uint32 pairs = bits - (bits >> 1 & 0x55555555), fours = (pairs & 0x33333333) + (pairs >> 2 & 0x33333333);
    return int(((fours + (fours >> 4)) & 0x0f0f0f0f) * 0x01010101 >> 24);
}

// Fills a mask's byte with a test of each of its pixels. On a GPU a thread takes one pixel, and on a CPU all eight.
// It returns the byte to the thread that wrote it, and 0 to the others.
#ifdef __CUDACC_RTC__
constexpr int THREADS_PER_BYTE = 8;
template <class Test> DEVICE uint32 write_byte(uint8* byte, Test test) {
    const int bit = threadIdx.x % 8, first_lane = threadIdx.x % WARP - bit;
    const uint32 votes = __ballot_sync(0xffu << first_lane, test(bit));
    return bit == 0 ? *byte = uint8(votes >> first_lane) : 0;
}
#else
constexpr int THREADS_PER_BYTE = 1;
template <class Test> DEVICE uint32 write_byte(uint8* byte, Test test) {
    uint32 bits = 0;
    UNROLL for (int bit = 0; bit < 8; ++bit) bits |= uint32(test(bit)) << bit;
    return *byte = uint8(bits);
}
#endif

// A mask with few bits set, and a list of the bytes that hold them.
struct SparseMask {
    uint8* bits;
    Size bytes;
    Worklist list;

    // Fills a byte as `write_byte` does.
    template <class Test> DEVICE void write(int byte, Test test) const {
        if (write_byte(bits + byte, test)) list.add(byte);
    }
    DEVICE void write_whole(int byte, uint32 value) const {
        bits[byte] = uint8(value);
        if (value) list.add(byte);
    }

    // Clears the bit of each pixel that fails test(column, row). Thread (x, y) takes its share of the list.
    template <class Test> DEVICE void keep(int x, int y, Test test) const {
        list.share<THREADS_PER_BYTE>(x, y, [&](int byte, int) {
            const uint32 held = bits[byte], column = 8 * (byte % uint32(bytes.width)), row = byte / uint32(bytes.width);
            write_byte(bits + byte, [&](int bit) { return (held >> bit & 1) && test(int(column) + bit, int(row)); });
        });
    }
};

// Byte (x, y) in bits 8 to 15, between its two neighbours. Any byte beyond the mask reads as `outside`.
DEVICE uint32 with_neighbours(const uint8* mask, Size bytes, int x, int y, uint32 outside) {
    if (y < 0 || y >= int(bytes.height)) return outside * 0x010101;
    const uint8* middle = mask + bytes.at(x, y);
    return (x > 0 ? middle[-1] : outside) | middle[0] << 8 | (x + 1 < int(bytes.width) ? middle[1] : outside) << 16;
}
