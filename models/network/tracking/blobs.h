// Small patches that the other frame of a pair does not show (blobs.py).
#pragma once

#include "common/frames.h"
#include "common/masks.h"
#include "common/teams.h"

static_assert(BLOB_CHANNELS == 16 && THUMBNAIL_CELL == 4 && LARGEST_BLOB == 12, "layout.py has changed");

// In samples of a thumbnail.
struct Point {
    float x, y;

    DEVICE Point operator+(Point other) const { return {x + other.x, y + other.y}; }
    DEVICE Point operator-(Point other) const { return {x - other.x, y - other.y}; }
    DEVICE Point operator*(float gain) const { return {x * gain, y * gain}; }
    DEVICE float length() const { return sqrtf(x * x + y * y); }
    static DEVICE Point of_flow(const float* flow) { return {4 * flow[0], 4 * flow[1]}; }
};

constexpr int PATCH_POINTS = BLOB_POINTS * BLOB_POINTS;

struct alignas(16) Blob {
    Point centre;
    float mass, contrast, red, green, blue, clutter;
    Point low, high, drift, unused;

    DEVICE Float4 colour() const { return Float4{red, green, blue, 0}; }
    DEVICE float strength() const { return mass * contrast; }
    DEVICE int middle(Size cells) const { return cells.at(int(low.x + high.x) / 8, int(low.y + high.y) / 8); }
    DEVICE Point pitch() const { return (high - low + Point{3, 3}) * (1.0f / BLOB_POINTS); }

    DEVICE Point patch(int i) const {
        return {low.x - 1.5f + (float(i % BLOB_POINTS) + 0.5f) * pitch().x, low.y - 1.5f + (float(i / BLOB_POINTS) + 0.5f) * pitch().y};
    }
    DEVICE Point ring(int i) const {
        const float along = (float(i / 4) + 0.5f) / BLOB_POINTS, edge = float(i & 1);
        return {mix(low.x - RING_GAP, high.x + RING_GAP, i & 2 ? edge : along), mix(low.y - RING_GAP, high.y + RING_GAP, i & 2 ? along : edge)};
    }

    DEVICE float opacity(Float4 seen, Float4 behind) const {
        const bool is_alike = difference3(seen, colour()) < difference3(behind, colour()) + 0.3f * contrast;
        return is_alike ? clamp((difference3(seen, behind) / contrast - 0.2f) / 0.4f, 0.0f, 1.0f) : 0;
    }
};

// One frame's blobs, or both of a pair's.
struct Blobs {
    Blob* records;  // stale where a cell has none
    uint8* flags;   // Each row fills whole words of eight.
    Size cells;

    DEVICE int pitch() const { return (int(cells.width) + 7) & ~7; }
    DEVICE uint8& has(int x, int y) const { return flags[y * pitch() + x]; }
    DEVICE Blobs side(int which) const { return {records + cells.before(which), &has(0, which * int(cells.height)), cells}; }

    // Calls visit(cell) for each blob within `reach` cells of a place. It takes one row in every STEP, from `first` on.
    template <int STEP, class Visit> DEVICE void near(Point place, int reach, int first, Visit visit) const {
        const int x = whole(floorf(place.x / 4)), y = whole(floorf(place.y / 4));
        const int left = greater(x - reach, 0), right = lesser(x + reach, int(cells.width) - 1);
        for (int row = greater(y - reach, 0) + first; row <= lesser(y + reach, int(cells.height) - 1); row += STEP) {
            const auto word_at = [&](int start) { return *reinterpret_cast<const unsigned long long*>(&has(start, row)); };
            unsigned long long any = 0;  // Most rows are empty, and these loads overlap.
            for (int start = left & ~7; start <= right; start += 8) any |= word_at(start);
            for (int start = left & ~7; any && start <= right; start += 8)
                for (auto word = word_at(start); word; word &= word - 1) {
                    const int column = start + lowest_bit(word) / 8;
                    if (column >= left && column <= right) visit(cells.at(column, row));
                }
        }
    }
};

// A frame as the network sees it, and the other frame of its pair.
struct Sides {
    const float *own, *other;
    Size size;

    DEVICE Sides(FramePair pair, int side) : own(side ? pair.second : pair.first), other(side ? pair.first : pair.second), size(pair.size) {}
    DEVICE Float4 at(const float* frame, Point place) const {
        return visible_colour(Bilinear(size, 2 * place.x + 0.5f, 2 * place.y + 0.5f).four(frame));
    }
    DEVICE Float4 seen(Point place) const { return at(own, place); }
    DEVICE Float4 opposite(Point place) const { return at(other, place); }
};

// A cell's 4x4 samples take a bit each. Each row has the low half of a byte.
template <class T> struct FindOutliers {
    FramePair thumbnails;
    const float* background;
    uint32* outliers;
    Blobs blobs;     // It clears them.
    Worklist found;  // the cells that have any

    DEVICE void operator()(int thread, int row, int side) const {
        const Size cells = blobs.cells;
        const float *own = side ? thumbnails.second : thumbnails.first, *other = side ? thumbnails.first : thumbnails.second;
        const Size size = thumbnails.size;
        const int column = thread / TEAM, lane = thread % TEAM;
        const int64 cell = cells.before(side) + cells.at(column, row);
        const int left = 4 * column + whole(4 * background[2 * cell]), top = 4 * row + whole(4 * background[2 * cell + 1]);
        const bool is_in_view = size.holds(left, top) && size.holds(left + 3, top + 3);
        uint32 bits = 0;
        UNROLL for (int i = 0; i < 16 / TEAM; ++i) {
            const int across = (TEAM * i + lane) % 4, down = (TEAM * i + lane) / 4, x = left + across, y = top + down;
            if (!is_in_view && !size.holds(x, y)) continue;
            const Float4 seen = pixel(own, size.at(4 * column + across, 4 * row + down));
            const Float4 behind = pixel(other, size.at(x, y));
            if (all_at_most(absolute(seen - behind), Float4{} + OUTLIER_CONTRAST)) continue;  // Most samples need no more loads.
            Float4 low = behind, high = behind;
            UNROLL for (int j = 0; j < 9; ++j) {
                const Float4 near = pixel(other, size.clamped(x + j % 3 - 1, y + j / 3 - 1));
                low = lowest(low, near), high = highest(high, near);
            }
            bits |= uint32(largest3(highest(seen - high, low - seen)) > OUTLIER_CONTRAST) << (8 * down + across);
        }
        bits = team_sum(bits);
        if (lane) return;
        outliers[cell] = bits, blobs.side(side).has(column, row) = 0;
        if (bits) found.add(int(cell));
    }
};
FUSED_KERNEL(find_outliers, FindOutliers)

// The outliers of 8x5 cells, a bit each. One cell lies at (LEFT, TOP), with room for any blob that starts in it.
struct Surroundings {
    static constexpr int ROWS = 20, LEFT = 12, TOP = 4;
    uint32 rows[ROWS];

    static DEVICE uint32 widened(uint32 bits) { return bits | bits << 1 | bits >> 1; }

    static DEVICE Surroundings of(const uint32* outliers, Size cells, int column, int row) {
        const auto at = [&](int x, int y) { return cells.holds(x, y) ? outliers[cells.at(x, y)] : 0; };
        Surroundings result = {};
        UNROLL for (int j = 0; j < ROWS / 4; ++j) UNROLL for (int i = 0; i < 4; ++i) {
            const int x = column - LEFT / 4 + 2 * i, y = row - TOP / 4 + j;
            const uint32 both = at(x, y) | at(x + 1, y) << 4;
            UNROLL for (int k = 0; k < 4; ++k) result.rows[4 * j + k] |= (both >> 8 * k & 255) << 8 * i;
        }
        return result;
    }

    DEVICE int count() const {
        int total = 0;
        UNROLL for (int j = 0; j < ROWS; ++j) total += count_bits(rows[j]);
        return total;
    }

    // The cell's outliers that touch none before them, row by row.
    DEVICE uint32 seeds() const {
        uint32 bits = 0;
        UNROLL for (int j = TOP; j < TOP + 4; ++j) bits |= ((rows[j] & ~(rows[j] << 1 | widened(rows[j - 1]))) >> LEFT & 15) << 4 * (j - TOP);
        return bits;
    }

    // What is connected to a seed, or nothing if that is too high for a blob, or starts before the seed.
    DEVICE Surroundings grown_from(int x, int y) const {
        Surroundings reached;
        UNROLL for (int j = 0; j < ROWS; ++j) reached.rows[j] = j == y ? 1u << x : 0;
        for (int step = 0; step < LARGEST_BLOB; ++step) {
            uint32 above = 0, gained = 0, too_early = 0;
            UNROLL for (int j = 1; j < ROWS; ++j) {
                const uint32 own = reached.rows[j];
                reached.rows[j] = widened(above | own | (j + 1 < ROWS ? reached.rows[j + 1] : 0)) & rows[j];
                above = own, gained |= reached.rows[j] ^ own;
                if (j < TOP + 4) too_early |= reached.rows[j] & (j < y ? ~0u : j == y ? (1u << x) - 1 : 0);
            }
            if (too_early) return {};
            if (!gained) break;
        }
        return reached;
    }
};

// The small patches of outliers that start in one cell. Cells are counted through both frames of the pair.
struct Patches {
    const uint32* outliers;
    Size cells;

    // Sets the box, if a small patch starts at this seed, and has few other outliers around it.
    static DEVICE bool is_small(const Surroundings& all, int x, int y, Point corner, Blob& blob) {
        const Surroundings own = all.grown_from(x, y);
        uint32 columns = 0;
        int bottom = 0;
        UNROLL for (int j = Surroundings::TOP; j < Surroundings::ROWS; ++j) columns |= own.rows[j], bottom = own.rows[j] ? j : bottom;
        if (!columns) return false;
        const int left = lowest_bit(columns), right = highest_bit(columns);
        blob.low = corner + Point{float(left), float(y)}, blob.high = corner + Point{float(right), float(bottom)};
        return greater(right - left, bottom - y) < LARGEST_BLOB && all.count() - own.count() <= MOST_OTHER_OUTLIERS;
    }

    // Whether accept(side, column, row, blob) holds for one of them. The blob has only its box.
    template <class Accept> DEVICE bool any(int cell, Accept accept) const {
        const int side = cell >= cells.cells(), own_cell = cell - side * cells.cells();
        const int row = uint32(own_cell) / uint32(cells.width), column = own_cell - cells.at(0, row);
        const Surroundings all = Surroundings::of(outliers + cells.before(side), cells, column, row);
        if (all.count() > LARGEST_BLOB * LARGEST_BLOB + MOST_OTHER_OUTLIERS) return false;
        const Point corner = {float(4 * column - Surroundings::LEFT), float(4 * row - Surroundings::TOP)};
        for (uint32 seeds = all.seeds(); seeds; seeds &= seeds - 1) {
            const int x = Surroundings::LEFT + lowest_bit(seeds) % 4, y = Surroundings::TOP + lowest_bit(seeds) / 4;
            Blob blob;
            if (is_small(all, x, y, corner, blob) && accept(side, column, row, blob)) return true;
        }
        return false;
    }
};

// Most cells with outliers have no small patch, and one thread can tell that.
template <class T> struct FindPatches {
    Patches patches;
    Worklist with_outliers, with_patches;

    DEVICE void operator()(int x, int y, int) const {
        with_outliers.share<1>(x, y, [&](int cell, int) {
            if (patches.any(cell, [](int, int, int, const Blob&) { return true; })) with_patches.add(cell);
        });
    }
};
FUSED_KERNEL(find_patches, FindPatches)

template <class T> struct FindBlobs {
    FramePair frames;
    const float* background;
    Patches patches;
    Worklist with_patches;
    Blobs blobs;

    DEVICE bool describe(int side, int lane, Blob& blob) const {
        const Sides pair(frames, side);
        blob.drift = Point::of_flow(background + 2 * (blobs.cells.before(side) + blob.middle(blobs.cells))), blob.unused = {};
        Float4 seen[PATCH_POINTS / TEAM], behind[PATCH_POINTS / TEAM], colour = {};
        float weights = 0, contrast = 0;
        UNROLL for (int i = 0; i < PATCH_POINTS / TEAM; ++i) {
            const Point place = blob.patch(TEAM * i + lane);
            seen[i] = pair.seen(place), behind[i] = pair.opposite(place + blob.drift);
            const float beyond = greater(greater(blob.low.x - place.x, place.x - blob.high.x), greater(blob.low.y - place.y, place.y - blob.high.y));
            const float change = beyond < 0.5f ? difference3(seen[i], behind[i]) : 0, weight = (change * change) * (change * change);
            contrast = greater(contrast, change), colour = colour + seen[i] * weight, weights += weight;
        }
        weights = team_sum(weights), blob.contrast = team_largest(contrast);
        if (!(blob.contrast > FAINTEST_BLOB)) return false;
        blob.red = team_sum(colour[0]) / weights, blob.green = team_sum(colour[1]) / weights, blob.blue = team_sum(colour[2]) / weights;

        float covered = 0, clutter = 0, camouflage = 0;
        Point moment = {};
        UNROLL for (int i = 0; i < PATCH_POINTS / TEAM; ++i) {
            const float cover = blob.opacity(seen[i], behind[i]);
            covered += cover, moment = moment + (blob.patch(TEAM * i + lane) - blob.low) * cover;
        }
        UNROLL for (int i = 0; i < 4 * BLOB_POINTS / TEAM; ++i) {
            const Point place = blob.ring(TEAM * i + lane);
            const Float4 around = pair.seen(place);
            clutter += lesser(difference3(around, pair.opposite(place + blob.drift)) / blob.contrast, 0.5f);
            camouflage += difference3(around, blob.colour()) < 0.35f * blob.contrast;
        }
        covered = team_sum(covered), camouflage = team_sum(camouflage) / (4 * BLOB_POINTS);
        blob.mass = covered * blob.pitch().x * blob.pitch().y, blob.clutter = team_sum(clutter) / (4 * BLOB_POINTS);
        blob.centre = blob.low + Point{team_sum(moment.x), team_sum(moment.y)} * (1 / covered);
        return blob.mass > LEAST_MASS && blob.clutter < MOST_CLUTTER && camouflage < MOST_CAMOUFLAGE;
    }

    DEVICE void operator()(int x, int y, int) const {
        with_patches.share<TEAM>(x, y, [&](int cell, int lane) {
            patches.any(cell, [&](int side, int column, int row, Blob& blob) {
                if (!describe(side, lane, blob)) return false;
                if (lane == 0) blobs.records[cell] = blob, blobs.side(side).has(column, row) = 1;
                return true;
            });
        });
    }
};
FUSED_KERNEL(find_blobs, FindBlobs)
