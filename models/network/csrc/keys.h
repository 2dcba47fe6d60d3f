// The wide search over keys of one byte a channel (search.py). Whole numbers give the same match on every device.
#pragma once

#include "sampling.h"

static_assert(KEYS == 32, "a key is read as two halves of 16 bytes");

struct alignas(16) HalfKey {
    union {
        signed char levels[16];
        int words[4];
    };
};

struct Key {
    HalfKey low, high;

    DEVICE int dot(const Key& other) const {
        int total = 0;
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 610
        UNROLL for (int i = 0; i < 4; ++i) {
            asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(total) : "r"(low.words[i]), "r"(other.low.words[i]));
            asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(total) : "r"(high.words[i]), "r"(other.high.words[i]));
        }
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

template <class T> struct SearchWidely {
    KeyPairs keys;
    const float* flows;
    int64 flow_channels;
    float* matches;  // four for each cell, as `best_matches` returns them

    static DEVICE float weight(int score) {
        return exponential(greater(SEARCH_SHARPNESS * (score * (1.0f / (KEY_UNIT * KEY_UNIT)) - 1), -60.0f));
    }
    static DEVICE int distance(int a, int b) { return a < b ? b - a : a - b; }

    DEVICE void operator()(int x, int y, int z) const {
        const Size size = keys.size;
        const int64 cell = size.before(z) + size.at(x, y);
        const Key own = keys.own(z).at(size.at(x, y));
        const Keys other = keys.other(z);
        const float landing_x = x + flows[flow_channels * cell], landing_y = y + flows[flow_channels * cell + 1];
        const int last_x = int(size.width) - 1, last_y = int(size.height) - 1;
        const int centre_x = int(clamp(landing_x + 0.5f, 0.0f, float(last_x)));
        const int centre_y = int(clamp(landing_y + 0.5f, 0.0f, float(last_y)));
        const float fit = other.fit(own, landing_x, landing_y);
        if (fit > GOOD_FIT) return store(matches + 4 * cell, Float4{float(centre_x - x), float(centre_y - y), 0, fit});

        // A whole row's scores come first, with no branch among them, so that their loads overlap.
        constexpr int SIDE = 2 * SEARCH_REACH + 1, NEVER = -(1 << 24);
        int best = NEVER, best_x = centre_x, best_y = centre_y;
        float total = 0;
        for (int row = greater(centre_y - SEARCH_REACH, 0); row <= lesser(centre_y + SEARCH_REACH, last_y); ++row) {
            int scores[SIDE];
            UNROLL for (int i = 0; i < SIDE; ++i) {
                const int column = centre_x + i - SEARCH_REACH;
                const int cost = DISTANCE_COST * (distance(i, SEARCH_REACH) + distance(row, centre_y));
                const int score = own.dot(other.at(size.at(clamp(column, 0, last_x), row))) - cost;
                scores[i] = uint32(column) <= uint32(last_x) ? score : NEVER;
            }
            UNROLL for (int i = 0; i < SIDE; ++i)
                if (scores[i] > best) best = scores[i], best_x = centre_x + i - SEARCH_REACH, best_y = row;
            float weights[SIDE];
            EACH_LANE for (int i = 0; i < SIDE; ++i) weights[i] = weight(scores[i]);
            UNROLL for (int i = 0; i < SIDE; ++i) total += weights[i];
        }
        store(matches + 4 * cell, Float4{float(best_x - x), float(best_y - y), weight(best) / total, fit});
    }
};
FUSED_KERNEL(search_widely, SearchWidely)
