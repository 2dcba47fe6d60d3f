// Follows each blob through the other frames, and judges its track (matching.py and tracks.py).
#pragma once

#include "tracking/blobs.h"

DEVICE float unlikeness(const Blob& a, const Blob& b) {
    return difference3(a.colour(), b.colour()) / (0.1f + 0.3f * greater(a.contrast, b.contrast)) + fabsf(logf(a.mass / b.mass)) / 2;
}

struct Witness {
    Blobs frame;
    const float* background;
    const float* interval;  // 0 for no witness
};

struct Sighting {
    bool exists;
    float miss;
    Point place;
};

// Another frame, as one blob sees it.
struct View {
    Blobs frame;
    Point origin;
    float time;

    DEVICE float reach() const { return TRACK_REACH * lesser(fabsf(time), 2.0f); }

    // Calls visit(cell) for this lane's share. A blob's cell may lie three cells from its centre.
    template <class Visit> DEVICE void lookalikes(const Blob& blob, float radius, int lane, Visit visit) const {
        frame.near<TEAM>(origin, int(radius / 4) + 4, lane, [&](int cell) {
            const Blob& other = frame.records[cell];
            if ((other.centre - origin).length() < radius && unlikeness(blob, other) < 1) visit(cell);
        });
    }

    DEVICE Sighting testify(const Blob& blob, Point velocity, float proposed_at) const {
        Sighting best = {};
        if (time == 0) return best;
        const Point expected = origin + velocity * time;
        const float leeway = 1 + LEEWAY * fabsf(time * (time - proposed_at)) * velocity.length();
        float lowest_cost = 1;
        frame.near<1>(expected, WITNESS_REACH, 0, [&](int cell) {
            const Blob& found = frame.records[cell];
            const float miss = (found.centre - expected).length(), cost = miss / leeway + unlikeness(blob, found) / 2;
            if (cost < lowest_cost) lowest_cost = cost, best = {true, miss, found.centre};
        });
        return best;
    }
};

struct alignas(8) Track {
    int partner;  // among the blobs of both frames of the pair. A one-sided track has the blob itself, and no track -1.
    float tolerance;  // 0 unless it is sure
    Point step, bend;
};

template <class T> struct MatchBlobs {
    Blobs pair;
    Witness before, after;
    FramePair frames;
    const float *states, *time;
    int64 factor;  // pixels across one sample
    Track* tracks;
    Worklist sure;  // the blobs whose tracks may be drawn

    enum { OPPOSITE, NEAR, FAR };
    static constexpr float NO_TRACK = 1000;

    struct Anchor {
        Blob blob;
        int side, cell;
    };
    struct Proposal {
        int view, cell, lookalikes;
    };
    struct Evidence {
        float cost, log_chance;
        Point velocity;
        Sighting near, far;
    };

    DEVICE View view(const Anchor& anchor, int which, int cell) const {
        const Point centre = anchor.blob.centre, ground = centre + anchor.blob.drift;
        if (which == OPPOSITE) return {pair.side(1 - anchor.side), ground, 1};
        const Witness witness = (which == FAR) == bool(anchor.side) ? before : after;
        const Point camera = Point::of_flow(witness.background + 2 * cell);
        if (which == NEAR) return {witness.frame, centre + camera, -*witness.interval};
        return {witness.frame, ground + camera, *witness.interval > 0 ? 1 + *witness.interval : 0};
    }

    DEVICE Evidence weigh(const Anchor& anchor, Proposal proposal) const {
        const View from = view(anchor, proposal.view, anchor.cell);
        const Blob& other = from.frame.records[proposal.cell];
        const Point shift = other.centre - from.origin, velocity = shift * (1 / from.time);
        if (!(velocity.length() > SLOWEST_TRACK)) return {NO_TRACK};
        const Sighting near = view(anchor, NEAR, anchor.cell).testify(anchor.blob, velocity, from.time);
        const Sighting far = view(anchor, FAR, proposal.view == OPPOSITE ? proposal.cell : anchor.cell).testify(anchor.blob, velocity, from.time);
        if (!near.exists && !far.exists) return {NO_TRACK};
        const float crowding = float(proposal.lookalikes) / (from.reach() * from.reach());
        const auto luck = [&](Sighting sighting, int which) {
            return sighting.exists && which != proposal.view ? lesser(crowding * (sighting.miss + 0.3f) * (sighting.miss + 0.3f), 1.0f) : 1;
        };
        const float log_chance = logf((1 + crowding * shift.length() * shift.length()) * luck(near, NEAR) * luck(far, FAR));
        return {log_chance + 2 * unlikeness(anchor.blob, other), log_chance, velocity, near, far};
    }

    // Every lane gets the same. Its view is -1 if there is none.
    DEVICE Proposal best_proposal(const Anchor& anchor, int lane) const {
        const bool is_clear = anchor.blob.contrast > CLEAR_CONTRAST && anchor.blob.clutter < CLEAR_CLUTTER;
        Proposal best = {-1};
        float lowest_cost = NO_TRACK;
        for (int which = OPPOSITE; which <= (is_clear && best.view != OPPOSITE ? FAR : OPPOSITE); ++which) {
            const View from = view(anchor, which, anchor.cell);
            int count = 0, own_cell = -1;
            if (from.time != 0) from.lookalikes(anchor.blob, from.reach(), lane, [&](int) { ++count; });
            count = team_sum(count);
            if (!count || (which != OPPOSITE && count > FEW_LOOKALIKES)) continue;
            float own_cost = NO_TRACK;
            from.lookalikes(anchor.blob, from.reach() * lesser(sqrtf(PROPOSALS / float(count)), 1.0f), lane, [&](int cell) {
                const float cost = weigh(anchor, {which, cell, count}).cost;
                if (cost <= own_cost) own_cost = cost, own_cell = cell;
            });
            const float cost = -team_largest(-own_cost);
            const int cell = team_largest(own_cost == cost ? own_cell : -1);
            if (cost < lowest_cost) lowest_cost = cost, best = {which, cell, count};
        }
        return best;
    }

    DEVICE void set_path(const Anchor& anchor, Proposal proposal, const Evidence& evidence, Track& track) const {
        const View near = view(anchor, NEAR, anchor.cell), far = view(anchor, FAR, anchor.cell);
        const bool has_both = evidence.near.exists && evidence.far.exists;
        const auto share = [&](float at) { return (at - near.time) / (far.time - near.time); };
        Point velocity = evidence.velocity;
        if (has_both && proposal.view != OPPOSITE)
            velocity = mix((evidence.near.place - near.origin) * (1 / near.time), (evidence.far.place - far.origin) * (1 / far.time), share(1));
        track.step = anchor.blob.drift + velocity;
        const auto bend = [&](Sighting sighting, float at) {
            return sighting.exists ? ((sighting.place - anchor.blob.centre) * (1 / at) - track.step) * (1 / (at - 1)) : Point{};
        };
        const Point early = bend(evidence.near, near.time), late = bend(evidence.far, far.time);
        track.bend = has_both ? mix(early, late, share(anchor.side ? 1 - *time : *time)) : (early + late) * ONE_SIDED_GAIN;
    }

    DEVICE float misfit(const Anchor& anchor, Point step, int lane) const {
        const Blob& blob = anchor.blob;
        const Sides sides(frames, anchor.side);
        const Point rival = Point::of_flow(states + STATE_CHANNELS * (pair.cells.before(anchor.side) + blob.middle(pair.cells)));
        float own = 0, rivals = 0, nearby[9] = {};
        ROLLED for (int i = lane; i < PATCH_POINTS; i += TEAM) {
            const Point place = blob.patch(i);
            const Float4 seen = sides.seen(place);
            const float cover = blob.opacity(seen, sides.opposite(place + blob.drift));
            if (cover == 0) continue;
            const auto error = [&](Point shift) { return cover * difference3(seen, sides.opposite(place + shift)); };
            own += error(step), rivals += error(rival);
            UNROLL for (int j = 0; j < 9; ++j) nearby[j] += error(blob.drift + Point{float(2 * (j % 3 - 1)), float(2 * (j / 3 - 1))});
        }
        float best = team_sum(nearby[0]);
        UNROLL for (int j = 1; j < 9; ++j) best = lesser(best, team_sum(nearby[j]));
        if ((rival - step).length() > SAME_MOTION) best = lesser(best, team_sum(rivals));
        return (team_sum(own) + MISFIT_FLOOR * team_sum(nearby[4])) / (best + 1e-6f);
    }

    DEVICE Track follow(const Anchor& anchor, int lane) const {
        const Proposal proposal = best_proposal(anchor, lane);
        if (proposal.view < 0) return {-1};
        const bool is_one_sided = proposal.view != OPPOSITE;
        Track track = {int(is_one_sided ? pair.cells.before(anchor.side) + anchor.cell : pair.cells.before(1 - anchor.side) + proposal.cell)};
        const Blob &blob = anchor.blob, &other = pair.records[track.partner];
        if (!is_one_sided && !(anchor.side ? blob.strength() > other.strength() : blob.strength() >= other.strength())) return track;

        const float extent = greater(blob.high.x - blob.low.x, blob.high.y - blob.low.y) + 1;
        if (!(extent * extent < THINNEST_BLOB * blob.mass)) return track;

        const Evidence evidence = weigh(anchor, proposal);
        set_path(anchor, proposal, evidence, track);
        const bool is_missed = *before.interval > 0 && *after.interval > 0 && !(evidence.near.exists && evidence.far.exists);
        const float clutter = (blob.clutter + other.clutter * other.contrast / blob.contrast) / 2;
        const float doubt = CLUTTER_DOUBT * logf(clutter + 0.01f) + LUCK_DOUBT * greater(evidence.log_chance, LOWEST_LOG_CHANCE) +
                            MISS_DOUBT * logf(greater(evidence.near.miss, evidence.far.miss) + 0.3f) +
                            CROWD_DOUBT * logf(float(lesser(proposal.lookalikes, CROWD))) + ONE_SIDED_DOUBT * (is_one_sided && is_missed) -
                            AREA_TRUST * logf(lesser(blob.mass * float(factor * factor), AMPLE_AREA));
        if (!(doubt < MOST_DOUBT)) return track;
        const float margin = MOST_DOUBT - doubt - MISFIT_DOUBT * misfit(anchor, track.step, lane);
        if (margin > 0) track.tolerance = greater(1 - margin / SHOWN_DOUBT, ALREADY_SHOWN);
        return track;
    }

    DEVICE void operator()(int thread, int y, int side) const {
        const int x = thread / TEAM, lane = thread % TEAM, cell = pair.cells.at(x, y);
        if (!pair.side(side).has(x, y)) return;
        const Track track = follow({pair.side(side).records[cell], side, cell}, lane);
        if (lane) return;
        tracks[pair.cells.before(side) + cell] = track;
        if (track.tolerance != 0) sure.add(int(pair.cells.before(side)) + cell);
    }
};
FUSED_KERNEL(match_blobs, MatchBlobs)
