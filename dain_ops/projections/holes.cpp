// Fills the holes of a projected flow from the nearest pixel that is no hole, in each of four directions.
//
// The search reads one bit per pixel, so that a frame which is nearly all hole stays quick. For each image, `bits`
// holds the rows' words as (word, y), and then the columns' words as (word, x).
#include "common/lanes.h"

#ifdef __CUDACC_RTC__
DEVICE int highest_bit(uint32 word) { return 31 - __clz(int(word)); }
DEVICE int lowest_bit(uint32 word) { return __ffs(int(word)) - 1; }
#else
DEVICE int highest_bit(uint32 word) { return 31 - __builtin_clz(word); }
DEVICE int lowest_bit(uint32 word) { return __builtin_ctz(word); }
#endif

DEVICE int words_for(int64 pixels) { return int(pixels + 31) / 32; }
DEVICE int64 row_words(const Shape& shape) { return words_for(shape.width) * shape.height; }
DEVICE int64 all_words(const Shape& shape) { return row_words(shape) + words_for(shape.height) * shape.width; }

// The extent is (all_words, 1, batch).
template <class T> struct MarkDonors {
    uint32* bits;
    const Wide<T>* totals;
    Shape shape;

    DEVICE void operator()(int x, int, int z) const {
        const int width = int(shape.width), height = int(shape.height);
        const bool across = x < row_words(shape);
        const int item = across ? x : x - int(row_words(shape)), lines = across ? height : width;
        const int line = item % lines, first = item / lines * 32;
        const int count = lesser(32, (across ? width : height) - first), stride = across ? 1 : width;
        const Wide<T>* source = totals + z * shape.plane() + (across ? line * width + first : first * width + line);
        uint32 word = 0;
        CUDA_UNROLL for (int bit = 0; bit < 32; ++bit)
            word |= uint32(source[lesser(bit, count - 1) * stride] > 0) << bit;
        bits[z * all_words(shape) + x] = word & (~0u >> (32 - count));
    }
};
GRID_KERNEL(mark_donors, MarkDonors)

// The bits of one row or column. Both searches start from a clear bit, and give -1 if they find nothing.
struct Line {
    const uint32* words;
    int stride, count;

    DEVICE int before(int position) const {
        int index = position / 32;
        uint32 word = words[index * stride] & ~(~0u << position % 32);
        while (!word && index > 0) word = words[--index * stride];
        return word ? index * 32 + highest_bit(word) : -1;
    }

    DEVICE int after(int position) const {
        int index = position / 32;
        uint32 word = words[index * stride] & (~0u << position % 32);
        while (!word && index < count - 1) word = words[++index * stride];
        return word ? index * 32 + lowest_bit(word) : -1;
    }
};

// Works in place, as it writes only holes and reads none. A hole's total becomes minus its number of donors.
template <class T> struct FillHoles {
    typedef Wide<T> W;
    W* result;
    W* totals;
    const uint32* bits;
    Shape shape;

    DEVICE void operator()(int x, int y, int z) const {
        const int width = int(shape.width), height = int(shape.height), pixel = y * width + x;
        W* total = totals + z * shape.plane() + pixel;
        if (*total > 0) return;
        const uint32* words = bits + z * all_words(shape);
        const Line row{words + y, height, words_for(width)},
            column{words + row_words(shape) + x, width, words_for(height)};
        const int found[4] = {row.before(x), row.after(x), column.before(y), column.after(y)};
        W *u = result + z * 2 * shape.plane(), *v = u + shape.plane();
        W sum_u = 0, sum_v = 0, donors = 0;
        UNROLL for (int side = 0; side < 4; ++side) {
            if (found[side] < 0) continue;
            const int donor = side < 2 ? y * width + found[side] : found[side] * width + x;
            sum_u += u[donor], sum_v += v[donor], donors += 1;
        }
        if (donors > 0) u[pixel] = sum_u / donors, v[pixel] = sum_v / donors, *total = -donors;
    }
};
GRID_KERNEL(fill_holes, FillHoles)

// Each donor collects from the runs of holes that touch it. That needs no atomics, and visits a hole four times.
template <class T> struct FillHolesBackward {
    typedef Wide<T> W;
    W* grad_unfilled;
    const W *grad, *totals;
    Shape shape;

    DEVICE void operator()(int x, int y, int z) const {
        const int width = int(shape.width), height = int(shape.height), pixel = y * width + x;
        const int64 plane = shape.plane();
        const W *total = totals + z * plane, *grad_u = grad + z * 2 * plane, *grad_v = grad_u + plane;
        W u = 0, v = 0;
        if (total[pixel] > 0) {
            u = grad_u[pixel], v = grad_v[pixel];
            const int strides[4] = {-1, 1, -width, width}, room[4] = {x, width - 1 - x, y, height - 1 - y};
            UNROLL for (int side = 0; side < 4; ++side) {
                for (int step = 1; step <= room[side]; ++step) {
                    const int hole = pixel + step * strides[side];
                    if (total[hole] > 0) break;
                    u -= grad_u[hole] / total[hole], v -= grad_v[hole] / total[hole];
                }
            }
        }
        grad_unfilled[z * 2 * plane + pixel] = u;
        grad_unfilled[z * 2 * plane + plane + pixel] = v;
    }
};
GRID_KERNEL(fill_holes_backward, FillHolesBackward)
