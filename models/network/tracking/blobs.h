// Small patches that the other frame of a pair does not show (blobs.py).
#pragma once

#include "common/frames.h"
#include "common/teams.h"

static_assert(BLOB_CHANNELS == 16 && THUMBNAIL_CELL == 4 && LARGEST_BLOB <= 15, "layout.py has changed");

struct alignas(16) Blob {
    float x, y, mass, contrast;
    float red, green, blue, clutter;
    float left, top, right, bottom;
    float camouflage, drift_x, drift_y, unused;

    DEVICE Float4 colour() const { return Float4{red, green, blue, 0}; }

    DEVICE float opacity(Float4 seen, Float4 behind) const {
        const bool is_alike = difference3(seen, colour()) < difference3(behind, colour()) + 0.3f * contrast;
        return is_alike ? clamp((difference3(seen, behind) / contrast - 0.2f) / 0.4f, 0.0f, 1.0f) : 0;
    }
};

// A frame's thumbnail, and that of the other frame of its pair.
struct Sides {
    const float *own, *other;
    Size size;

    DEVICE Sides(FramePair pair, int side) : own(side ? pair.second : pair.first), other(side ? pair.first : pair.second), size(pair.size) {}
    DEVICE Float4 seen(int x, int y) const { return pixel(own, size.clamped(x, y)); }
    DEVICE Float4 opposite(float x, float y) const { return Bilinear(size, x, y).four(other); }
};

// A cell's 4x4 samples take a bit each, row by row.
template <class T> struct FindOutliers {
    FramePair thumbnails;
    const float* background;
    Size cells;
    uint16* outliers;

    DEVICE void operator()(int x, int y, int side) const {
        const Sides pair(thumbnails, side);
        const int64 cell = cells.before(side) + cells.at(x, y);
        const int left = 4 * x + whole(4 * background[2 * cell]), top = 4 * y + whole(4 * background[2 * cell + 1]);
        Float4 lows[6][4], highs[6][4];
        uint32 bits = 0;
        UNROLL for (int j = 0; j < 6; ++j) {
            Float4 row[6];
            UNROLL for (int i = 0; i < 6; ++i) row[i] = pixel(pair.other, pair.size.clamped(left + i - 1, top + j - 1));
            UNROLL for (int i = 0; i < 4; ++i) {
                lows[j][i] = lowest(lowest(row[i], row[i + 1]), row[i + 2]);
                highs[j][i] = highest(highest(row[i], row[i + 1]), row[i + 2]);
                if (j < 2) continue;
                const Float4 own = pixel(pair.own, pair.size.at(4 * x + i, 4 * y + j - 2));
                const Float4 low = lowest(lowest(lows[j - 2][i], lows[j - 1][i]), lows[j][i]);
                const Float4 high = highest(highest(highs[j - 2][i], highs[j - 1][i]), highs[j][i]);
                const bool is_outlier = largest3(highest(own - high, low - own)) > OUTLIER_CONTRAST;
                bits |= uint32(is_outlier & pair.size.holds(left + i, top + j - 2)) << (4 * (j - 2) + i);
            }
        }
        outliers[cell] = uint16(bits);
    }
};
FUSED_KERNEL(find_outliers, FindOutliers)

// The outliers around a seed, a bit each. The seed is bit MIDDLE of row 1.
struct Patch {
    static constexpr int ROWS = LARGEST_BLOB + 2, MIDDLE = 16;
    uint32 rows[ROWS];

    DEVICE bool has(int across, int down) const { return rows[1 + down] >> (MIDDLE + across) & 1; }
    static DEVICE uint32 widened(uint32 bits) { return bits | bits << 1 | bits >> 1; }

    // Keeps what is connected to the seed.
    DEVICE void flood() {
        uint32 reached[ROWS] = {0, 1u << MIDDLE};
        for (bool grows = true; grows;) {
            grows = false;
            UNROLL for (int j = 0; j < ROWS; ++j) {
                const uint32 near = reached[j] | (j > 0 ? reached[j - 1] : 0) | (j + 1 < ROWS ? reached[j + 1] : 0);
                const uint32 row = widened(widened(near) & rows[j]) & rows[j];
                grows |= row != reached[j];
                reached[j] = row;
            }
            grows &= !reached[0] && !reached[ROWS - 1];  // It is no blob, then.
        }
        UNROLL for (int j = 0; j < ROWS; ++j) rows[j] = reached[j];
    }
};

template <class T> struct FindBlobs {
    FramePair thumbnails;
    const float* background;
    Size cells;
    const uint16* outliers;
    Blob* blobs;
    uint8* has_blob;

    DEVICE uint32 cell_bits(int x, int y, int side) const { return cells.holds(x, y) ? outliers[cells.before(side) + cells.at(x, y)] : 0; }
    DEVICE bool is_outlier(int x, int y, int side) const { return cell_bits(x >> 2, y >> 2, side) >> (4 * (y & 3) + (x & 3)) & 1; }

    DEVICE Patch around(int x, int y, int side) const {
        Patch result;
        const int left = x - Patch::MIDDLE;
        UNROLL for (int j = 0; j < Patch::ROWS; ++j) {
            const int row = y + j - 1;
            unsigned long long bits = 0;
            UNROLL for (int i = 0; i < 9; ++i)
                bits |= (unsigned long long)(cell_bits((left >> 2) + i, row >> 2, side) >> 4 * (row & 3) & 15) << 4 * i;
            result.rows[j] = uint32(bits >> (left & 3));
        }
        return result;
    }

    // Sets the box, if the patch starts at this seed, and is small but more than one sample.
    static DEVICE bool is_small(const Patch& patch, int x, int y, Blob& blob) {
        uint32 columns = 0;
        int last_row = 0;
        UNROLL for (int j = 1; j < Patch::ROWS; ++j) columns |= patch.rows[j], last_row = patch.rows[j] ? j - 1 : last_row;
        const int first = lowest_bit(columns) - Patch::MIDDLE, last = highest_bit(columns) - Patch::MIDDLE;
        blob.left = float(x + first), blob.top = float(y), blob.right = float(x + last), blob.bottom = float(y + last_row);
        const bool is_first = !patch.rows[0] && lowest_bit(patch.rows[1]) == Patch::MIDDLE;
        return is_first && last - first < LARGEST_BLOB && last_row < LARGEST_BLOB && (last > first || last_row > 0);
    }

    DEVICE bool describe(const Patch& patch, int seed_x, int side, int lane, Blob& blob) const {
        const Sides pair(thumbnails, side);
        const int left = int(blob.left), top = int(blob.top), right = int(blob.right), bottom = int(blob.bottom);
        const float* flow = background + 2 * (cells.before(side) + cells.at((left + right) / 8, (top + bottom) / 8));
        const float u = blob.drift_x = 4 * flow[0], v = blob.drift_y = 4 * flow[1];
        Float4 colour = {};
        float weights = 0, contrast = OUTLIER_CONTRAST;
        share_box(lane, left, top, right, bottom, [&](int x, int y) {
            const Float4 seen = pair.seen(x, y);
            const float weight = patch.has(x - seed_x, y - top) ? difference3(seen, pair.opposite(x + u, y + v)) : 0;
            contrast = greater(contrast, weight);
            colour = colour + seen * (weight * weight), weights += weight * weight;
        });
        weights = team_sum(weights) + 1e-9f, blob.contrast = team_largest(contrast);
        blob.red = team_sum(colour[0]) / weights, blob.green = team_sum(colour[1]) / weights, blob.blue = team_sum(colour[2]) / weights;

        float mass = 0, across = 0, down = 0, clutter = 0, camouflage = 0;
        share_box(lane, left - BLOB_RING, top - BLOB_RING, right + BLOB_RING, bottom + BLOB_RING, [&](int x, int y) {
            const Float4 seen = pair.seen(x, y), behind = pair.opposite(x + u, y + v);
            if (x < left - 1 || x > right + 1 || y < top - 1 || y > bottom + 1) {
                clutter += lesser(difference3(seen, behind) / blob.contrast, 0.5f);
                camouflage += difference3(seen, blob.colour()) < 0.35f * blob.contrast;
            } else {
                const float cover = blob.opacity(seen, behind);
                mass += cover, across += cover * float(x - left), down += cover * float(y - top);
            }
        });
        const int width = right - left + 1, height = bottom - top + 1;
        const float ring = float((width + 2 * BLOB_RING) * (height + 2 * BLOB_RING) - (width + 2) * (height + 2));
        blob.mass = team_sum(mass), blob.unused = 0;
        blob.x = blob.left + team_sum(across) / blob.mass, blob.y = blob.top + team_sum(down) / blob.mass;
        blob.clutter = team_sum(clutter) / ring, blob.camouflage = team_sum(camouflage) / ring;
        return blob.mass > 1 && blob.clutter < MOST_CLUTTER && blob.camouflage < MOST_CAMOUFLAGE;
    }

    DEVICE void operator()(int thread, int row, int side) const {
        const int column = thread / TEAM, lane = thread % TEAM;
        const int64 cell = cells.before(side) + cells.at(column, row);
        bool is_found = false;
        for (uint32 bits = outliers[cell]; bits && !is_found; bits &= bits - 1) {
            const int x = 4 * column + lowest_bit(bits) % 4, y = 4 * row + lowest_bit(bits) / 4;
            if (is_outlier(x - 1, y, side) | is_outlier(x - 1, y - 1, side) | is_outlier(x, y - 1, side) | is_outlier(x + 1, y - 1, side))
                continue;
            Patch patch = around(x, y, side);
            patch.flood();
            Blob blob;
            is_found = is_small(patch, x, y, blob) && describe(patch, x, side, lane, blob);
            if (is_found && lane == 0) blobs[cell] = blob;
        }
        if (lane == 0) has_blob[cell] = is_found;
    }
};
FUSED_KERNEL(find_blobs, FindBlobs)
