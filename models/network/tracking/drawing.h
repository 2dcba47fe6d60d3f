// Draws the tracks over the network's frame (drawing.py).
#pragma once

#include "common/filters.h"
#include "tracking/tracks.h"

// For each sample of the thumbnails, the blob whose ghost is erased there and the one that is drawn, or 0. Blobs count
// from 1, over both frames of the pair. A third number counts the claims, of which the first lists the sample.
struct Owners {
    int* values;
    Size size;
    Worklist claimed;

    DEVICE int* of(int sample) const { return values + 3 * sample; }

    DEVICE void claim(int lane, int layer, int index, const Blob& blob, Point shift) const {
        const int left = greater(whole(floorf(blob.low.x - 1 + shift.x)), 0), top = greater(whole(floorf(blob.low.y - 1 + shift.y)), 0);
        const int right = lesser(whole(ceilf(blob.high.x + 1 + shift.x)), int(size.width) - 1);
        const int bottom = lesser(whole(ceilf(blob.high.y + 1 + shift.y)), int(size.height) - 1);
        if (left > right || top > bottom) return;
        share_box(lane, left, top, right, bottom, [&](int x, int y) {
            keep_largest(of(size.at(x, y)) + layer, index + 1);
            if (count_up(of(size.at(x, y)) + 2) == 1) claimed.add(size.at(x, y));
        });
    }
};

template <class T> struct PlaceTracks {
    Blobs pair;
    FramePair frames;
    const float* time;
    const Track* tracks;
    Worklist sure;
    Owners owners;
    Point* moves;  // for each blob of the pair
    Planes result;
    int64 factor;  // its pixels across one sample

    DEVICE bool is_shown(int lane, const Blob& blob, int side, Point move, float tolerance) const {
        const Sides sides(frames, side);
        const Point onward = blob.drift * (side ? *time : 1 - *time);
        float error = 0, contrast = 0;
        UNROLL for (int i = 0; i < PATCH_POINTS / TEAM; ++i) {
            const Point place = blob.patch(TEAM * i + lane), now = place + move;
            const Float4 seen = sides.seen(place), behind = sides.opposite(place + blob.drift);
            const Float4 shown = result.sample((now.x + 0.5f) * float(factor) - 0.5f, (now.y + 0.5f) * float(factor) - 0.5f);
            const float cover = blob.opacity(seen, behind);
            error += cover * difference3(seen, visible_colour(shown));
            contrast += cover * lesser(difference3(seen, behind), difference3(seen, sides.opposite(now + onward)));
        }
        return team_sum(error) < tolerance * team_sum(contrast);
    }

    DEVICE void place(int index, int lane) const {
        const int side = index >= pair.cells.cells();
        const Track track = tracks[index];
        if (tracks[track.partner].partner != index) return;
        const Blob blob = pair.records[index], other = pair.records[track.partner];
        const bool is_two_sided = track.partner != index;
        const bool swaps = is_two_sided && (*time > 0.5f) != bool(side) && blob.strength() < MUCH_CLEARER * other.strength();
        const float t = side ? 1 - *time : *time;
        const Point move = track.step * (swaps ? t - 1 : t) - track.bend * (t * (1 - t));
        const int source = swaps ? track.partner : index;
        if (is_shown(lane, swaps ? other : blob, side ^ swaps, move, track.tolerance)) return;

        moves[source] = move;
        owners.claim(lane, 0, index, blob, blob.drift * t);
        if (is_two_sided) owners.claim(lane, 0, track.partner, other, other.drift * (1 - t));
        owners.claim(lane, 1, source, swaps ? other : blob, move);
    }

    DEVICE void operator()(int x, int y, int) const {
        if (*time > 0 && *time < 1) sure.share<TEAM>(x, y, [&](int index, int lane) { place(index, lane); });
    }
};
FUSED_KERNEL(place_tracks, PlaceTracks)

// It draws each claimed sample, and leaves the owners at 0 for the next frame.
template <class Pixels> struct DrawTracks {
    PairOf<Pixels> frames;
    const uint8* overlays;
    Blobs pair;
    const float* time;
    const Point* moves;
    Owners owners;
    Planes result;

    DEVICE const Pixels* frame(bool is_second) const { return is_second ? frames.second : frames.first; }

    DEVICE Float4 without_ghost(Float4 colour, int index, int x, int y, float factor) const {
        const Blob blob = pair.records[index];
        const bool is_second = index >= pair.cells.cells();
        const float rest = factor * (is_second ? *time : 1 - *time), column = x + rest * blob.drift.x, row = y + rest * blob.drift.y;
        const Float4 behind = sample_frame(frame(!is_second), frames.size, column, row), towards = blob.colour() - visible_colour(behind);
        if (!(largest3(absolute(towards)) > 0.5f * blob.contrast)) return colour;
        const float trace = dot3(visible_colour(colour) - visible_colour(behind), towards) / (dot3(towards, towards) + 1e-3f);
        return exact_mix(colour, behind, clamp((trace - 0.1f) / 0.15f, 0.0f, 1.0f) * (1 - frames.size.outside(column, row)));
    }

    DEVICE Float4 with_blob(Float4 colour, int index, int x, int y, float factor) const {
        const Blob blob = pair.records[index];
        const bool is_second = index >= pair.cells.cells();
        const float u = -factor * moves[index].x, v = -factor * moves[index].y;
        const int across = whole(u), down = whole(v);  // The filter would shorten a move of half the frame.
        const Float4 seen = FilterOf<Pixels>(frame(is_second), frames.size, x + across, y + down, u - across, v - down, SHARPENING, 0).apply();
        const Float4 behind = sample_frame(frame(!is_second), frames.size, x + u + factor * blob.drift.x, y + v + factor * blob.drift.y);
        return exact_mix(colour, seen, blob.opacity(visible_colour(seen), visible_colour(behind)));
    }

    DEVICE void draw(int sample) const {
        int* own = owners.of(sample);
        const int ghost = own[0], sprite = own[1], row = sample / int(owners.size.width), column = sample - owners.size.at(0, row);
        own[0] = own[1] = own[2] = 0;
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

    DEVICE void operator()(int x, int y, int) const {
        owners.claimed.share<1>(x, y, [&](int sample, int) { draw(sample); });
    }
};
FRAME_KERNEL(draw_tracks, DrawTracks)
