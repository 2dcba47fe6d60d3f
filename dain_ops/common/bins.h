// A scatter of 4x4 patches, turned into a gather. An atomic for each tap and plane would take several times as long.
//
// First each source goes into the bin of its cell, the pixel that it lands on. Then a warp walks down a strip of 32
// columns of cells. Each lane adds up its cells' patches in registers, and passes each finished row's side columns to
// its neighbours. The few sources that find their cell full are left over, and are added last, with atomics.
//
// A Rule says what is scattered. Its `item` and `part` tell apart the sums that one launch makes.
//
//     PLANES                          how many sums each target has
//     list()                          which of the lists of bins they come from
//     load(pixel)                     the Source there: what its terms are made of. A Source of zeros has none.
//     cell(source, place)             where it lands
//     add(source, place, cell, patch) adds its terms, from 1 before its cell to 2 after it
//     is_wanted(), sums()             whether the sums are wanted, and their Planes
#pragma once

#include "common/lanes.h"
#include "common/planes.h"

constexpr int SLOTS = 4, STRIP_COLUMNS = WARP - 3, STRIP_WARPS = 4;  // As in bins.py, which defines STRIP_ROWS.

struct Cell {
    int x, y;
};

// A plane that a strip will read, at its cells or at their sources.
struct Expected {
    const char* plane;
    uint32 bytes;
    bool at_source;

    template <class T, int PLANES> DEVICE Expected(const Planes<T, PLANES>& planes, int index, bool at_source)
        : plane((const char*)(planes.first + index * planes.size)), bytes(sizeof(T)), at_source(at_source) {}
};

// The parts of a Rule that it need not have.
struct PlainRule {
    static constexpr bool ADDS = false;  // Whether the sums hold something already.
    static constexpr int ROWS_AHEAD = 0;  // If any, it prefetches six planes: expected(0) to expected(5).
    static constexpr int UNROLLED_ROWS = 1;
    DEVICE bool is_wanted() const { return true; }
    DEVICE int repeated_planes() const { return 0; }  // How many of the first planes the part before has too.
    // Whether the lowest strips go first, while the cache still holds the end of what the kernel before wrote.
    static constexpr bool UPWARDS = false;
    // Terms that a pixel gives around itself, wherever it lands. What they need is loaded a row early.
    DEVICE bool load_own(int) const { return false; }
    template <class Patch> DEVICE void add_own(bool, Patch) const {}
};

struct Bins {
    int* counts;  // (lists, H, W), zeroed, and then the count of the leftovers.
    int* slots;   // (SLOTS, lists, H, W): a source's row in the high half, and its column in the low half.
    int* leftovers;
    int64 lists, height, width;

    DEVICE int plane() const { return int(height) * int(width); }
    DEVICE int cells() const { return int(lists) * plane(); }
    DEVICE int* leftover_count() const { return counts + cells(); }
    DEVICE uint32 index(int list, int x, int y) const { return list * plane() + y * int(width) + x; }

    // Inserting takes two steps, so that other work can hide the wait for the rank.
    DEVICE int take_rank(int list, Cell cell) const { return atomicAdd(counts + index(list, cell.x, cell.y), 1); }
    DEVICE void insert(int list, Cell cell, int rank, const Run& source) const {
        if (rank < SLOTS) slots[rank * cells() + index(list, cell.x, cell.y)] = source.y << 16 | source.x;
        else leftovers[atomicAdd(leftover_count(), 1)] = index(list, source.x, source.y);
    }
};

// Prefetches a row of eight planes in one instruction, with four lanes for each. Flows are mostly smooth, so the
// sources of the cells below lie below this cell's source.
template <class Rule> struct Prefetcher {
    Expected expected;
    int shift;
    uint32 last_pixel;

    DEVICE Prefetcher(const Rule& rule, Planes<const int, 1> counts, Planes<const int, 1> slots, int width)
        : expected(threadIdx.x < 28 ? counts : slots, 0, false), last_pixel(counts.size - 1) {
        if constexpr (Rule::ROWS_AHEAD > 0)
            if (threadIdx.x < 24) expected = rule.expected(threadIdx.x / 4);
        shift = Rule::ROWS_AHEAD * width + threadIdx.x % 4 * 8 + 4 - threadIdx.x;
    }
    DEVICE void prefetch_below(int cell, int source) const {
        const uint32 pixel = lesser(uint32((expected.at_source ? source : cell) + shift), last_pixel);
        if (Rule::ROWS_AHEAD) prefetch(expected.plane + int64(pixel) * expected.bytes);
    }
};

template <class Rule> DEVICE void gather_strip(const Bins& bins, const Rule& rule, int first_x, int first_y) {
    constexpr int PLANES = Rule::PLANES;
    typedef decltype(rule.load(0)) Source;
    const int height = int(bins.height), width = int(bins.width);
    const int lane = threadIdx.x, x = first_x - 2 + lane, end_y = lesser(first_y + STRIP_ROWS, height);
    const bool is_inside = uint32(x) < uint32(width), has_target = is_inside && lane >= 2 && lane < WARP - 1;
    const bool is_at_side = first_x == 0 || first_x + WARP > width;
    const int last_y = is_inside ? lesser(end_y, height - 1) : -1;  // Of this lane's cells.
    const Planes<const int, 1> counts(bins.counts, rule.list(), bins.plane());
    const Planes<const int, 1> slots(bins.slots, rule.list(), bins.plane());
    const auto sums = rule.sums();

    // A cell goes through three steps, a row apart, so that loads have time to arrive: `look`, `fetch`, and its sums.
    struct Bin {
        int count, first, second;
    };
    const auto look = [&](int y) {
        return y <= last_y ? Bin{counts[y * width + x], slots[y * width + x]} : Bin{};
    };
    const auto slot_at = [&](int y, int slot) { return slots[slot * bins.cells() + y * width + x]; };
    const auto place = [](int slot) { return Cell{slot & 0xffff, slot >> 16}; };
    const auto pixel_of = [&](int slot) { return place(slot).y * width + place(slot).x; };
    const auto load = [&](int slot) { return rule.load(pixel_of(slot)); };
    Bin seen, fetched;
    Source early;
    decltype(rule.load_own(0)) own;
    const Prefetcher<Rule> prefetcher(rule, counts, slots, width);
    const auto fetch = [&](int y) {
        const int nearby = y << 16 | clamp(x, 0, width - 1);  // A far place could overflow an empty cell's weights.
        fetched = {seen.count, seen.count ? seen.first : nearby, seen.count > 1 ? slot_at(y, 1) : 0};
        early = seen.count ? load(seen.first) : Source{};
        prefetcher.prefetch_below((y + 1) * width + x, pixel_of(fetched.first));
        own = y <= last_y ? rule.load_own(y * width + x) : decltype(own){};
        seen = look(y + 1);
    };

    float patch[4][4][PLANES] = {};
    const auto add_cell = [&](int y) {
        // Each sum goes into the registers of the row above, so that moving up takes no instructions.
        UNROLL for (int j = 0; j < 4; ++j)
            UNROLL for (int i = 0; i < 4; ++i)
                UNROLL for (int p = 0; p < PLANES; ++p) patch[j][i][p] = j < 3 ? patch[(j + 1) % 4][i][p] : 0;
        auto [count, first, next] = fetched;
        const Source source = early;
        const auto own_here = own;
        fetch(y + 1);
        rule.add_own(own_here, patch);
        rule.add(source, place(first), Cell{x, y}, patch);
#pragma unroll 1
        for (int slot = 2; slot <= lesser(count, SLOTS); ++slot) {
            const int following = slot < lesser(count, SLOTS) ? slot_at(y, slot) : 0;
            rule.add(load(next), place(next), Cell{x, y}, patch);
            next = following;
        }
    };

    // Taps past a border count for the pixel at that border. Plain rows have none, and one test tells them.
    const int first_row = first_y ? first_y : -1, end_row = held(end_y < height ? end_y : height + 2);
    const uint32 plain_rows = held(is_at_side ? 0 : greater(height - 1 - first_y, 0));
    const auto finish_row = [&](int y) {
        float (&row)[4][PLANES] = patch[0];
        if (__builtin_expect(uint32(y - first_y) >= plain_rows, 0)) {
            if (y < first_row) return;
            if (y < 0 || (y >= height - 1 && y <= height)) {
                UNROLL for (int i = 0; i < 4; ++i)
                    UNROLL for (int p = 0; p < PLANES; ++p) patch[1][i][p] += row[i][p];
                return;
            }
            UNROLL for (int p = 0; p < PLANES; ++p) {
                if (x + 2 >= width) row[2][p] += row[3][p];
                if (x + 1 >= width) row[1][p] += row[2][p];
                if (x == 0) row[1][p] += row[0][p];
            }
        }
        float totals[PLANES];
        UNROLL for (int p = 0; p < PLANES; ++p) {
            totals[p] = row[1][p] + __shfl_down_sync(ALL_LANES, row[0][p], 1);
            totals[p] += __shfl_up_sync(ALL_LANES, row[2][p], 1) + __shfl_up_sync(ALL_LANES, row[3][p], 2);
        }
        if (!has_target) return;
        const int pixel = lesser(y, height - 1) * width + x;
        // Unlike +=, an atomic waits for no load.
        if (Rule::ADDS) sums.each(pixel, [&](int p, float* target) { atomicAdd(target, totals[p]); });
        else sums.store(pixel, totals);
    };

    const int start_y = greater(first_y - 2, 0);
    seen = look(start_y);
    fetch(start_y);
#pragma unroll Rule::UNROLLED_ROWS
    for (int y = start_y; y <= end_row; ++y) {
        add_cell(y);
        finish_row(y - 1);
    }
}

// `rule_for(item, part)` makes the rules. Neighbouring warps take the parts of one strip, and so share their reads.
template <class Rules> DEVICE void gather_bins(const Bins& bins, int parts, Rules rule_for) {
    const int warp = held(blockIdx.x * STRIP_WARPS + threadIdx.y);
    const int first_x = warp / parts * STRIP_COLUMNS;
    const auto rule = rule_for(blockIdx.z, warp % parts);
    const int first_y = held((rule.UPWARDS ? gridDim.y - 1 - blockIdx.y : blockIdx.y) * STRIP_ROWS);
    if (first_x < int(bins.width) && rule.is_wanted()) gather_strip(bins, rule, first_x, first_y);
}

// `rule_for(list, part)` makes the rules, for each part that a list feeds.
template <class Rules> DEVICE void scatter_leftovers(const Bins& bins, int parts, Rules rule_for) {
    const int height = int(bins.height), width = int(bins.width), threads = STRIP_WARPS * WARP;
    const int64 count = *bins.leftover_count();
    const int thread = blockIdx.x * threads + threadIdx.y * WARP + threadIdx.x;
    for (int64 at = thread; at < count * parts; at += gridDim.x * threads) {
        const int index = bins.leftovers[at % count], pixel = index % bins.plane();
        const auto rule = rule_for(index / bins.plane(), int(at / count));
        float patch[4][4][decltype(rule)::PLANES] = {};
        const auto source = rule.load(pixel);
        const Cell place{pixel % width, pixel / width}, cell = rule.cell(source, place);
        rule.add(source, place, cell, patch);
        UNROLL for (int tap = 0; tap < 16; ++tap) {
            const int y = clamp(cell.y + tap / 4 - 1, 0, height - 1), x = clamp(cell.x + tap % 4 - 1, 0, width - 1);
            rule.sums().each(y * width + x, [&](int p, float* target) {
                const float term = patch[tap / 4][tap % 4][p];
                if (p >= rule.repeated_planes() && term != 0) atomicAdd(target, term);
            });
        }
    }
}

// A struct with the methods gather() and scatter() makes two kernels: `name`, and then `name_leftovers`.
#define BINNED_KERNELS(name, Kernel, resident_blocks)               \
    template <class T> struct name##_gather : Kernel<T> {            \
        DEVICE void operator()() const { this->gather(); }           \
    };                                                               \
    template <class T> struct name##_scatter : Kernel<T> {           \
        DEVICE void operator()() const { this->scatter(); }          \
    };                                                               \
    BLOCK_KERNEL(name, name##_gather, STRIP_WARPS * WARP, resident_blocks) \
    BLOCK_KERNEL(name##_leftovers, name##_scatter, STRIP_WARPS * WARP, 1)
