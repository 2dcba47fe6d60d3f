// Matches blobs (tracks.py), and draws them (drawing.py).
#pragma once

#include "common/filters.h"
#include "common/masks.h"
#include "tracking/blobs.h"

static_assert(TRACK_REACH < 32, "a row of cells must fit in 64 bits");

// One frame's blobs, or both of a pair's.
struct Blobs {
    const Blob* blobs;
    const uint8* has_blob;
    Size cells;

    DEVICE Blobs side(int which) const { return {blobs + cells.before(which), has_blob + cells.before(which), cells}; }

    // Calls visit(cell) for each blob within REACH cells of where (across, down) samples take cell (x, y). It
    // takes one row in every STEP, from `first` on.
    template <int REACH, int STEP, class Visit> DEVICE void near(int x, int y, float across, float down, int first, Visit visit) const {
        const int left = x + whole(across / 4) - REACH, middle = y + whole(down / 4);
        for (int row = greater(middle - REACH, 0) + first; row <= lesser(middle + REACH, int(cells.height) - 1); row += STEP) {
            unsigned long long found = 0;  // All loads come first, so that they overlap.
            for (int i = greater(-left, 0); i <= lesser(2 * REACH, int(cells.width) - 1 - left); ++i)
                found |= (unsigned long long)(has_blob[cells.at(left + i, row)]) << i;
            for (; found; found &= found - 1) visit(cells.at(left + lowest_bit(found), row));
        }
    }
};

DEVICE float unlikeness(const Blob& a, const Blob& b) {
    return difference3(a.colour(), b.colour()) / (0.1f + 0.3f * greater(a.contrast, b.contrast)) + fabsf(logf(a.mass / b.mass)) / 2;
}
DEVICE float length(float x, float y) { return sqrtf(x * x + y * y); }

struct Testimony {
    bool exists;
    float miss, bend_x, bend_y;
};

struct Witness {
    Blobs frame;
    const float* background;
    const float* interval;  // 0 for no witness

    // On the blob in `cell`, whose match lies (u, v) away.
    DEVICE Testimony testify(const Blob& blob, int cell, float u, float v, float speed) const {
        Testimony best = {};
        const float time = *interval;
        if (!(time > 0)) return best;
        const float across = 4 * background[2 * cell] - time * (u - blob.drift_x), down = 4 * background[2 * cell + 1] - time * (v - blob.drift_y);
        float lowest_cost = 1;
        frame.near<WITNESS_REACH, 1>(cell % int(frame.cells.width), cell / int(frame.cells.width), across, down, 0, [&](int other) {
            const Blob found = frame.blobs[other];
            const float x = found.x - blob.x, y = found.y - blob.y, miss = length(x - across, y - down);
            const float cost = miss / (1 + 0.06f * time * (1 + time) * speed) + unlikeness(blob, found) / 2;
            if (cost < lowest_cost) lowest_cost = cost, best = {true, miss, (u + x / time) / (1 + time), (v + y / time) / (1 + time)};
        });
        return best;
    }
};

struct alignas(16) Match {
    int cell;  // in the second frame, or -1
    float log_chance, bend_x, bend_y;
};

// Each blob of the first frame bids for its best match. A bid holds the lack of cost above the bidder's cell.
template <class T> struct MatchBlobs {
    Blobs pair;
    Witness before, after;
    const float* time;
    Match* matches;
    int64* bids;

    DEVICE void operator()(int thread, int y, int) const {
        const int x = thread / TEAM, lane = thread % TEAM, cell = pair.cells.at(x, y);
        if (!pair.has_blob[cell]) return;
        const Blob first = pair.blobs[cell];
        const Blobs seconds = pair.side(1);
        int lookalikes = 0;
        seconds.near<TRACK_REACH, TEAM>(x, y, first.drift_x, first.drift_y, lane, [&](int other) { lookalikes += unlikeness(first, seconds.blobs[other]) < 1; });
        lookalikes = team_sum(lookalikes);
        const float crowding = 3.14159265f * lookalikes / (64 * TRACK_REACH * TRACK_REACH);
        const float share = (*time + *before.interval) / (1 + *before.interval + *after.interval);

        Match best = {-1, 0, 0, 0};
        float lowest_cost = 64;
        if (lookalikes) seconds.near<TRACK_REACH, TEAM>(x, y, first.drift_x, first.drift_y, lane, [&](int other) {
            const Blob second = seconds.blobs[other];
            const float u = second.x - first.x, v = second.y - first.y, speed = length(u - first.drift_x, v - first.drift_y);
            const float unlike = unlikeness(first, second);
            if (!(unlike < 1 && speed > SLOWEST_TRACK)) return;
            const Testimony ends[2] = {before.testify(first, cell, u, v, speed), after.testify(second, other, -u, -v, speed)};
            float chance = 1 + crowding * speed * speed;
            UNROLL for (int i = 0; i < 2; ++i)
                if (ends[i].exists) chance *= lesser(crowding * (ends[i].miss + 0.3f) * (ends[i].miss + 0.3f), 1.0f);
            const float cost = logf(chance) + 2 * unlike;
            if (!(ends[0].exists || ends[1].exists) || !(cost < lowest_cost)) return;
            const bool has_both = ends[0].exists && ends[1].exists;
            const float early = has_both ? 1 - share : ONE_SIDED_GAIN, late = has_both ? share : ONE_SIDED_GAIN;
            lowest_cost = cost;
            best = {other, logf(chance), early * ends[0].bend_x + late * ends[1].bend_x, early * ends[0].bend_y + late * ends[1].bend_y};
        });
        const int merit = int((64 - lowest_cost) * (1 << 20));
        if (team_largest(merit * TEAM + lane) != merit * TEAM + lane) return;
        matches[cell] = best;
        if (best.cell >= 0) keep_largest(bids + best.cell, int64(merit) << 32 | cell);
    }
};
FUSED_KERNEL(match_blobs, MatchBlobs)

// For each sample of the thumbnails, the blob whose ghost is erased there and the one that is drawn, or 0. Blobs count
// from 1, over both frames of the pair.
struct Owners {
    int* values;
    Size size;

    DEVICE void claim(int lane, int layer, int index, const Blob& blob, float across, float down) const {
        const int left = greater(whole(floorf(blob.left - 1 + across)), 0), top = greater(whole(floorf(blob.top - 1 + down)), 0);
        const int right = lesser(whole(ceilf(blob.right + 1 + across)), int(size.width) - 1);
        const int bottom = lesser(whole(ceilf(blob.bottom + 1 + down)), int(size.height) - 1);
        if (left > right || top > bottom) return;
        share_box(lane, left, top, right, bottom, [&](int x, int y) { keep_largest(values + 2 * size.at(x, y) + layer, index + 1); });
    }
};

template <class T> struct PlaceTracks {
    Blobs pair;
    FramePair thumbnails;
    const float *state, *time;
    const Match* matches;
    const int64* bids;
    Owners owners;
    float* moves;  // two for each blob of the pair
    Planes result;
    int64 factor;  // its pixels across one sample

    // Whether the network's frame has the blob already, so far from its place in its own frame.
    DEVICE bool is_shown(int lane, const Blob& blob, int side, float across, float down) const {
        const Sides sides(thumbnails, side);
        float error = 0, contrast = 0;
        share_box(lane, int(blob.left), int(blob.top), int(blob.right), int(blob.bottom), [&](int x, int y) {
            const Float4 seen = sides.seen(x, y), behind = sides.opposite(x + blob.drift_x, y + blob.drift_y);
            const Float4 shown = result.sample((x + across + 0.5f) * float(factor) - 0.5f, (y + down + 0.5f) * float(factor) - 0.5f);
            const float cover = blob.opacity(seen, behind);
            error += cover * difference3(seen, visible_colour(shown)), contrast += cover * difference3(seen, behind);
        });
        return team_sum(error) < ALREADY_SHOWN * team_sum(contrast);
    }

    DEVICE float misfit(int lane, const Blob& first, const Blob& second) const {
        const Sides sides(thumbnails, 0);
        const float* flow = state + STATE_CHANNELS * pair.cells.at(int(first.left + first.right) / 8, int(first.top + first.bottom) / 8);
        const float u = second.x - first.x, v = second.y - first.y, rival_u = 4 * flow[0], rival_v = 4 * flow[1];
        float own = 0, rival = 0, nearby[9] = {};
        share_box(lane, int(first.left) - 1, int(first.top) - 1, int(first.right) + 1, int(first.bottom) + 1, [&](int x, int y) {
            const Float4 seen = sides.seen(x, y);
            const float cover = first.opacity(seen, sides.opposite(x + first.drift_x, y + first.drift_y));
            if (cover == 0) return;
            own += cover * difference3(seen, sides.opposite(x + u, y + v));
            rival += cover * difference3(seen, sides.opposite(x + rival_u, y + rival_v));
            UNROLL for (int i = 0; i < 9; ++i)
                nearby[i] += cover * difference3(seen, sides.opposite(x + first.drift_x + 2 * (i % 3 - 1), y + first.drift_y + 2 * (i / 3 - 1)));
        });
        float best = team_sum(nearby[0]);
        UNROLL for (int i = 1; i < 9; ++i) best = lesser(best, team_sum(nearby[i]));
        if (length(rival_u - u, rival_v - v) > SAME_MOTION) best = lesser(best, team_sum(rival));
        return team_sum(own) / (best + 1e-6f);
    }

    DEVICE void operator()(int thread, int y, int) const {
        const int x = thread / TEAM, lane = thread % TEAM, cell = pair.cells.at(x, y);
        const float t = *time;
        if (!pair.has_blob[cell] || !(t > 0 && t < 1)) return;
        const Match match = matches[cell];
        if (match.cell < 0 || int(bids[match.cell] & 0xffffffff) != cell) return;
        const int other = pair.cells.cells() + match.cell;
        const Blob first = pair.blobs[cell], second = pair.blobs[other];
        if (!(greater(first.mass, second.mass) < MOST_GROWTH * lesser(first.mass, second.mass))) return;
        if (!(lesser(first.contrast, second.contrast) > FAINTEST_TRACK)) return;
        const float doubt = CLUTTER_DOUBT * (first.clutter + second.clutter) / 2 + CAMOUFLAGE_DOUBT * (first.camouflage + second.camouflage) / 2 +
                            LUCK_DOUBT * greater(match.log_chance, LOWEST_LOG_CHANCE);
        if (!(doubt < MOST_DOUBT && doubt + MISFIT_DOUBT * misfit(lane, first, second) < MOST_DOUBT)) return;

        const bool is_late = t > 0.5f;
        const float way = is_late ? t - 1 : t;
        const float across = way * (second.x - first.x) - t * (1 - t) * match.bend_x, down = way * (second.y - first.y) - t * (1 - t) * match.bend_y;
        if (is_shown(lane, is_late ? second : first, is_late, across, down)) return;

        const int nearer = is_late ? other : cell;
        moves[2 * nearer] = across, moves[2 * nearer + 1] = down;
        owners.claim(lane, 0, cell, first, t * first.drift_x, t * first.drift_y);
        owners.claim(lane, 0, other, second, (1 - t) * second.drift_x, (1 - t) * second.drift_y);
        owners.claim(lane, 1, nearer, is_late ? second : first, across, down);
    }
};
FUSED_KERNEL(place_tracks, PlaceTracks)

// It runs for each sample of the thumbnails, and leaves the owners at 0 for the next frame.
template <class Pixels> struct DrawTracks {
    PairOf<Pixels> frames;
    const uint8* overlays;
    Blobs pair;
    const float *time, *moves;
    Owners owners;
    Planes result;

    DEVICE const Pixels* frame(bool is_second) const { return is_second ? frames.second : frames.first; }

    DEVICE Float4 without_ghost(Float4 colour, int index, int x, int y, float factor) const {
        const Blob blob = pair.blobs[index];
        const bool is_second = index >= pair.cells.cells();
        const float rest = factor * (is_second ? *time : 1 - *time), column = x + rest * blob.drift_x, row = y + rest * blob.drift_y;
        const Float4 behind = sample_frame(frame(!is_second), frames.size, column, row), towards = blob.colour() - visible_colour(behind);
        const float trace = dot3(visible_colour(colour) - visible_colour(behind), towards) / (dot3(towards, towards) + 1e-3f);
        return exact_mix(colour, behind, clamp((trace - 0.1f) / 0.15f, 0.0f, 1.0f) * (1 - frames.size.outside(column, row)));
    }

    DEVICE Float4 with_blob(Float4 colour, int index, int x, int y, float factor) const {
        const Blob blob = pair.blobs[index];
        const bool is_second = index >= pair.cells.cells();
        const float u = -factor * moves[2 * index], v = -factor * moves[2 * index + 1];
        const Float4 seen = FilterOf<Pixels>(frame(is_second), frames.size, x, y, u, v, SHARPENING, 0).apply();
        const Float4 behind = sample_frame(frame(!is_second), frames.size, x + u + factor * blob.drift_x, y + v + factor * blob.drift_y);
        return exact_mix(colour, seen, blob.opacity(visible_colour(seen), visible_colour(behind)));
    }

    DEVICE void operator()(int column, int row, int) const {
        int* own = owners.values + 2 * owners.size.at(column, row);
        const int ghost = own[0], sprite = own[1];
        if (!(ghost | sprite)) return;
        own[0] = own[1] = 0;
        const int factor = int(frames.size.width) / int(owners.size.width);
        for (int y = factor * row; y < lesser(factor * (row + 1), int(result.size.height)); ++y)
            for (int x = factor * column; x < lesser(factor * (column + 1), int(result.size.width)); ++x) {
                if (bit_at(overlays, frames.size.at(x, y))) continue;
                Float4 colour = result.read(x, y, 0);
                if (result.channels == 3) colour[3] = 1;
                if (ghost) colour = without_ghost(colour, ghost - 1, x, y, float(factor));
                if (sprite) colour = with_blob(colour, sprite - 1, x, y, float(factor));
                result.write(x, y, 0, colour);
            }
    }
};
FRAME_KERNEL(draw_tracks, DrawTracks)
