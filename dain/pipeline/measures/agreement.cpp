// The first test for a cut, which settles nearly every pair: cuts.still_agreement in one call. CPU only.
#include "measures/parts.h"

constexpr int LEVELS = 256, RADIUS = 3, SIDE = 2 * RADIUS + 1;

struct Histogram {
    int counts[LEVELS] = {};
    double mean = 0, deviation = 0;
    int64 crowding = 0;  // The sum of the squares of the counts.

    Histogram(const uint8* levels) {
        for (int i = 0; i < SAMPLES; ++i) ++counts[levels[i]];
        for (int level = 0; level < LEVELS; ++level) mean += double(counts[level]) * level;
        mean /= SAMPLES;
        for (int level = 0; level < LEVELS; ++level) {
            deviation += counts[level] * (level - mean) * (level - mean);
            crowding += int64(counts[level]) * counts[level];
        }
        deviation = sqrt(deviation / SAMPLES);
    }
};

DEVICE int mirrored(int index, int length) { return index < 0 ? -index : lesser(index, 2 * length - 2 - index); }

// Writes the score, and then the lesser deviation of the two pictures. For tiny thumbnails it writes nothing.
template <class> struct StillAgreement {
    const uint8* thumbnails[2];
    double* results;
    int64 width, height;

    // `a` gets the rich picture with the other's histogram, and both are stretched alike.
    DEVICE void equalise(const uint8* first, const uint8* second, uint8* a, uint8* b) const {
        const Histogram one(first), other(second);
        const bool swaps = one.crowding > other.crowding;
        const Histogram &rich = swaps ? other : one, &poor = swaps ? one : other;
        const double gain = lesser(50 / greater(poor.deviation, 1.0), 8.0);
        uint8 stretched[LEVELS], matched[LEVELS];
        for (int level = 0; level < LEVELS; ++level)
            stretched[level] = uint8(clamp((level - poor.mean) * gain + 128, 0.0, 255.0));
        for (int level = 0, below = 0, match = 0, reached = poor.counts[0]; level < LEVELS; ++level) {
            while (match < LEVELS - 1 && 2 * reached < 2 * below + rich.counts[level]) reached += poor.counts[++match];
            matched[level] = stretched[match];
            below += rich.counts[level];
        }
        for (int i = 0; i < SAMPLES; ++i) {
            a[i] = matched[(swaps ? second : first)[i]];
            b[i] = stretched[(swaps ? first : second)[i]];
        }
        results[1] = lesser(one.deviation, other.deviation);
    }

    DEVICE void operator()(int, int, int) const {
        const Parts parts(thumbnails[0], thumbnails[1], int(width), int(height));
        if (!parts.are_shrunk()) return;
        const int columns = parts.columns, rows = parts.rows;
        uint8 first[SAMPLES], second[SAMPLES], a[SAMPLES], b[SAMPLES];
        parts.cut_out(thumbnails[0], first), parts.cut_out(thumbnails[1], second);
        equalise(first, second, a, b);
        // For each column, the sums of a, b, a² + b² and ab over the window's rows. Floats hold them exactly.
        float sums[4][WIDEST + 2 * RADIUS] = {};
        const auto add_row = [&](int y, float sign) {
            const int start = mirrored(y, rows) * columns;
#pragma omp simd
            for (int x = 0; x < columns; ++x) {
                const float u = a[start + x], v = b[start + x];
                sums[0][RADIUS + x] += sign * u;
                sums[1][RADIUS + x] += sign * v;
                sums[2][RADIUS + x] += sign * (u * u + v * v);
                sums[3][RADIUS + x] += sign * u * v;
            }
        };
        for (int y = -RADIUS; y < RADIUS; ++y) add_row(y, 1);
        float shared = 0, total = 0;
        for (int y = 0; y < rows; ++y) {
            add_row(y + RADIUS, 1);
            float means[4][WIDEST];
            for (int kind = 0; kind < 4; ++kind) {
                float* row = sums[kind] + RADIUS;
                for (int x = 1; x <= RADIUS; ++x) row[-x] = row[x], row[columns - 1 + x] = row[columns - 1 - x];
#pragma omp simd
                for (int x = 0; x < columns; ++x) {
                    float sum = 0;
                    UNROLL
                    for (int offset = -RADIUS; offset <= RADIUS; ++offset) sum += row[x + offset];
                    means[kind][x] = sum * (1.0f / (SIDE * SIDE));
                }
            }
#pragma omp simd reduction(+ : shared, total)
            for (int x = 0; x < columns; ++x) {
                const float u = means[0][x], v = means[1][x];
                const float variance = means[2][x] - u * u - v * v, weight = 1 / (greater(variance, 0.0f) + 60);
                shared += 2 * (means[3][x] - u * v) * weight;
                total += variance * weight;
            }
            add_row(y - RADIUS, -1);
        }
        results[0] = shared / greater(total, 1e-3f);
    }
};

GRID_KERNEL(still_agreement, StillAgreement)
