// The wide search over keys of one byte a channel (plain.py). Whole numbers give the same match on every device.
#pragma once

#include "common/sampling.h"
#include "common/teams.h"
#include "common/worklist.h"

static_assert(KEYS == 32, "a key is read as two halves of 16 bytes");

struct alignas(16) HalfKey {
    union {
        signed char levels[16];
        int words[4];
    };
};

struct Key {
    HalfKey low, high;

    DEVICE int dot(const Key& other, int total = 0) const {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 610
        UNROLL for (int i = 0; i < 4; ++i) {
            asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(total) : "r"(low.words[i]), "r"(other.low.words[i]));
            asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(total) : "r"(high.words[i]), "r"(other.high.words[i]));
        }
#elif defined(__AVX2__) && !defined(__CUDACC_RTC__)
        // Compilers do not find the instruction that multiplies and adds pairs, and take three times the steps.
        typedef signed char Levels __attribute__((vector_size(16)));
        typedef short Shorts __attribute__((vector_size(32)));
        const auto widened = [](const HalfKey& half) {
            Levels levels;
            memcpy(&levels, half.levels, sizeof levels);
            return __builtin_convertvector(levels, Shorts);
        };
        const auto sums = __builtin_ia32_pmaddwd256(widened(low), widened(other.low)) + __builtin_ia32_pmaddwd256(widened(high), widened(other.high));
        Int4 four = Int4{sums[0], sums[1], sums[2], sums[3]} + Int4{sums[4], sums[5], sums[6], sums[7]};
        four += Int4{four[2], four[3], four[0], four[1]};
        total += (four + Int4{four[1], four[0], four[3], four[2]})[0];
#else
        ROLLED for (int i = 0; i < 16; ++i) total += low.levels[i] * other.low.levels[i] + high.levels[i] * other.high.levels[i];
#endif
        return total;
    }
};

// One frame's keys. Each half lies in a plane of its own, so that neighbours load adjacent vectors.
struct Keys {
    const HalfKey* halves;
    Size size;

    DEVICE Key at(int cell) const { return {halves[cell], halves[size.cells() + cell]}; }

    DEVICE float fit(const Key& key, float x, float y) const {
        const Bilinear landing(size, x, y);
        const int top = landing.corner, bottom = top + landing.down;
        const float blended = landing.blend(float(key.dot(at(top))), float(key.dot(at(top + landing.right))),
                                            float(key.dot(at(bottom))), float(key.dot(at(bottom + landing.right))));
        return blended * (1 - size.outside(x, y)) * (1.0f / (KEY_UNIT * KEY_UNIT));
    }
};

// Item z counts the pairs from first to second, and then from second to first.
struct KeyPairs {
    const HalfKey *first, *second;
    Size size;
    int64 pairs;

    DEVICE Keys own(int z) const { return {(z < pairs ? first : second) + 2 * size.before(z % int(pairs)), size}; }
    DEVICE Keys other(int z) const { return {(z < pairs ? second : first) + 2 * size.before(z % int(pairs)), size}; }
};

// Gives each cell the match that its flow lands on, and lists those where that fits badly. A warp takes a patch of
// cells, whose searches then read much the same keys.
template <class T> struct FindMisfits {
    KeyPairs keys;
    const float* flows;
    int64 flow_channels;
    float* matches;  // four for each cell, as `best_matches` returns them
    Worklist misfits;

    DEVICE void operator()(int thread, int patch_row, int z) const {
        const Size size = keys.size;
        const int x = thread / WARP * SEARCH_PATCH + thread % SEARCH_PATCH, y = (patch_row * WARP + thread % WARP) / SEARCH_PATCH;
        if (!size.holds(x, y)) return;
        const int64 cell = size.before(z) + size.at(x, y);
        const float landing_x = x + flows[flow_channels * cell], landing_y = y + flows[flow_channels * cell + 1];
        const int centre_x = int(clamp(landing_x + 0.5f, 0.0f, float(int(size.width) - 1)));
        const int centre_y = int(clamp(landing_y + 0.5f, 0.0f, float(int(size.height) - 1)));
        const float fit = keys.other(z).fit(keys.own(z).at(size.at(x, y)), landing_x, landing_y);
        store(matches + 4 * cell, Float4{float(centre_x - x), float(centre_y - y), 0, fit});
        if (!(fit > GOOD_FIT)) misfits.add(int(cell));
    }
};
FUSED_KERNEL(find_misfits, FindMisfits)

// A team shares a cell's search by columns.
template <class T> struct SearchWidely {
    KeyPairs keys;
    float* matches;
    Worklist misfits;

    // A rank holds a score above its place in the window, so that the largest rank is the first of the best scores.
    static constexpr int SIDE = 2 * SEARCH_REACH + 1, PLACE_BITS = 10, LAST_PLACE = (1 << PLACE_BITS) - 1;
    static_assert(SIDE * SIDE <= LAST_PLACE, "a rank has too few bits for this reach");
    static constexpr uint32 EVERY_ROW = (1u << SIDE) - 1;
    static constexpr int BEYOND_THE_EDGE = -(1 << 20);  // A score that never wins, and has no weight.

    static DEVICE float weight(int score) { return exponential(score * (float(SEARCH_SHARPNESS) / (KEY_UNIT * KEY_UNIT)) - SEARCH_SHARPNESS); }
    static DEVICE int distance(int a, int b) { return a < b ? b - a : a - b; }

    // `row` starts at the first row in the picture. No branch lies among the loads, so that they overlap.
    static DEVICE void score_column(int (&scores)[SIDE], const Key& own, Keys row, uint32 inside, int aside) {
        UNROLL for (int i = 0; i < SIDE; ++i) {
            scores[i] = own.dot(row.at(0), inside >> i & 1 ? aside : BEYOND_THE_EDGE);
            if ((inside & inside >> 1) >> i & 1) row.halves += row.size.width;
        }
    }

    DEVICE void search(int cell, int lane) const {
        const Size size = keys.size;
        const int z = uint32(cell) / size.cells(), own_cell = cell - z * size.cells();
        const int y = uint32(own_cell) / uint32(size.width), x = own_cell - size.at(0, y);
        const Key own = keys.own(z).at(own_cell);
        const Keys other = keys.other(z);
        float* match = matches + 4 * int64(cell);
        const int centre_x = x + int(match[0]), centre_y = y + int(match[1]), last_x = int(size.width) - 1, last_y = int(size.height) - 1;
        const int left = centre_x - SEARCH_REACH, top = centre_y - SEARCH_REACH;
        const int first_row = greater(-top, 0), last_row = lesser(last_y - top, SIDE - 1);
        const uint32 inside = (2u << last_row) - (1u << first_row);  // a bit for each of the window's rows
        int best = BEYOND_THE_EDGE * (1 << PLACE_BITS);
        float total = 0;
        // The lanes start at a whole line of the cache, so that their loads span the fewest.
        for (int column = greater(left, 0) / TEAM * TEAM + lane; column <= lesser(left + SIDE - 1, last_x); column += LARGE_TEAM) {
            if (column < left) continue;
            const int aside = -DISTANCE_COST * distance(column, centre_x);
            const Keys rows = {other.halves + size.at(column, top + first_row), size};
            int scores[SIDE];
            if (inside == EVERY_ROW) score_column(scores, own, rows, EVERY_ROW, aside);  // The compiler drops the tests.
            else score_column(scores, own, rows, inside, aside);
            float weights[SIDE];
            int ranks[SIDE];
            EACH_LANE for (int i = 0; i < SIDE; ++i) {
                const int score = scores[i] - DISTANCE_COST * distance(i, SEARCH_REACH);
                ranks[i] = score * (1 << PLACE_BITS) + LAST_PLACE - i * SIDE, weights[i] = weight(score);
            }
            UNROLL for (int i = 1; i < SIDE; ++i) ranks[0] = greater(ranks[0], ranks[i]), weights[0] += weights[i];
            best = greater(best, ranks[0] - (column - left)), total += weights[0];
        }
        best = team_largest<LARGE_TEAM>(best), total = team_sum<LARGE_TEAM>(total);
        const int place = LAST_PLACE - (best & LAST_PLACE);
        if (lane == 0) store(match, Float4{float(left + place % SIDE - x), float(top + place / SIDE - y), weight(best >> PLACE_BITS) / total, match[3]});
    }

    DEVICE void operator()(int x, int y, int) const {
        misfits.share<LARGE_TEAM>(x, y, [&](int cell, int lane) { search(cell, lane); });
    }
};
FUSED_KERNEL(search_widely, SearchWidely)
