"""The sizes, thresholds and channel layouts of every stage, which its plain form and its kernels share.

The compiler gets each upper-case number as a macro of the same name. setup.py runs this file, so it imports nothing.
"""

VECTOR = 8  # Kernels read and write channels in vectors of this many.
WARP = 32  # threads that run in step on a GPU
GPU_TEAM = 8  # threads that share one cell's work, where few cells have any
LANES_IN_A_ROW = 32  # for kernels that run over a flat range


def whole_vectors(channels: int) -> int:
    return -(-channels // VECTOR) * VECTOR


# The encoder and the motion stage.
CELL = 8  # pixels
ENCODER_INPUTS = 3 * 4 * 4  # the colours of a square of pixels
FEATURES = 48
CHUNKS = FEATURES // VECTOR
MATCH_RADIUS = 3  # cells
MATCH_ROWS = 2 * MATCH_RADIUS + 1
MATCHES = MATCH_ROWS**2
# A motion state holds the flow in cells, the log inverse depth, and five channels that the network uses as it likes.
STATE_CHANNELS = 8
STATE_INPUTS = 15
COARSEST_CELLS = 16  # The pyramid ends at a level with no more across. Its matches then reach a fifth of the frame.
FASTEST_SHOWN = 128.0  # pixels. Training shows no faster motion, so the blocks see any that is faster as this.
THUMBNAIL_CELL = 4  # A level's thumbnail is its picture at half the size, so a cell has this many samples across.

# The wide search.
SEARCHED_LEVELS = 2  # the finest
SEARCH_REACH = 12  # cells
SEARCH_PATCH = 8  # The kernels list cells in patches of WARP, which are this many cells wide.
KEYS = 32
KEY_UNIT = 127  # Keys are rounded to whole levels, and this many make 1.
DISTANCE_COST = 64  # in squared levels for each cell, so that the nearest of equal matches wins
SEARCH_SHARPNESS = 16  # turns cosines into logits
GOOD_FIT = 0.7  # A flow whose keys have a larger cosine is left alone.
FIT_INPUTS = 13
GATE_THRESHOLD = 0.35  # An untrained gate gives about 0, and so keeps every flow.

# The dominant shifts.
SHIFTS = 2  # such as a pan, and the credits that roll over it
SHIFT_INPUTS = 3 + 5 * SHIFTS
ROLL_GATES_AT = 1 + SHIFTS  # among the gate's outputs, after those for the found flow and for each shift
SHIFT_STEPS = 256  # in a cell
TAPER = 0.15  # of each side
FAINTEST_DETAIL = 0.002  # about the noise of 8-bit video. Whitening leaves weaker frequencies weak.
PEAK_WIDTH = 0.7  # samples
LOWEST_PEAK = 0.02  # A shift that explains the whole frame has a peak of about 1.
FLAT_VARIANCE = 1e-5
# Real motion is seldom a pure shift, so the gate leans away from the shifts. It leans towards one that moves most of
# the frame, as it cannot tell by itself on stairs or blank paper. A slow shift gets no such help: the pyramid finds it.
SHIFT_PRIOR = 0.75  # in either direction
WEAK_PEAK, STRONG_PEAK = 0.3, 0.65
SLOWEST_HELPED_SHIFT = 0.4  # cells
SLOWEST_ROLL = 0.6  # pixels. A slower shift is the peak of what stands still, a little off.

# A small object meets its own background on the way, and a mean of the two flows would fit neither. So where a search
# finds such objects, projection raises the inverse depth to this power.
SEARCHED_DEPTH_POWER = 3

# Paths, and the two blocks that refine them.
PATH_CHANNELS = 5
BLEND_INPUTS = 4
PATH_INPUTS = BLEND_INPUTS + 8
HOLE_INPUTS = 2
# For each finer cell, a refinement gives weights for 3x3 coarse neighbours, a correction, and then its memory for the
# next block.
REFINEMENT_CHANNELS = 9 + PATH_CHANNELS
EIGHTH_HIDDEN, QUARTER_HIDDEN = 18, 10
EIGHTH_OUTPUTS = REFINEMENT_CHANNELS + EIGHTH_HIDDEN
QUARTER_OUTPUTS = REFINEMENT_CHANNELS + QUARTER_HIDDEN

# Curves. An acceleration is trusted by half where its two flows fail their round trips by this many pixels, or by this
# share of the speed.
TRUSTED_MISS, TRUSTED_SHARE = 4.5, 0.2
DOUBT = 0.09  # A neighbourhood with no more trust than this bends half as much.
ONE_SIDED_GAIN = 0.8  # Three frames cannot tell steady acceleration from a jolt.
LARGEST_BEND = 2.0  # the curvature over the speed

# Synthesis.
QUAD_INPUTS = 32
DEPARTURE_INPUTS = 2
HOLDING_INPUTS = 8  # only for a network that is `holding`
# What it predicts for each pixel. The last channel holds one of the four filter settings that a quad shares.
VELOCITY_AT, MASK_AT, COLOUR_AT, STAYING_AT, SETTING_AT = 0, 2, 3, 6, 7
PIXEL_OUTPUTS = 8

# Skipping. In an easy tile the two warps differ, on average, by no more than this noise and this share of the detail.
# Faint detail may be grain, which a plain blend would dull, so the share grows with the detail.
EASY_NOISE, EASY_SHARE, EASY_SHARE_GROWTH = 0.15 / 255, 0.3, 0.04 * 255
CLASHES_FROM = 36.5 / 255  # One pixel that differs by more makes its tile hard.
CLASH = 1e6  # Its difference then counts as this, and so outweighs any detail.
REGION_TILE = 14  # cells of a block, as many as one tile of tiled_block.h gives
EASY_SHARPENING, EASY_STAYING = 0.2, -8.0  # in place of what synthesis would predict

# The blocks' inputs as the kernels write them. Each row of matches, and each input, is padded to whole vectors.
MATCHES_AT = 2 * FEATURES
STATE_AT = MATCHES_AT + MATCH_ROWS * whole_vectors(MATCH_ROWS)
MOTION_INPUTS = whole_vectors(STATE_AT + STATE_INPUTS)
GATE_INPUTS = whole_vectors(KEYS + STATE_CHANNELS - 2 + FIT_INPUTS)
EIGHTH_INPUTS = whole_vectors(STATE_AT + 2 * STATE_CHANNELS + PATH_INPUTS + HOLE_INPUTS)
QUARTER_INPUTS = whole_vectors(4 * QUAD_INPUTS + EIGHTH_HIDDEN + PATH_INPUTS)
HALF_INPUTS = whole_vectors(QUAD_INPUTS + QUARTER_HIDDEN + BLEND_INPUTS + DEPARTURE_INPUTS)

# The last blend's mask gains this much for the frame that has a path's end in view, where the other has not.
# Weights from before the dominant shifts go without, so that their frames' edges stay as they were.
IN_VIEW_LOGIT = 12.0

# The last warp's sharpening: before the network's own part, and where the network saw smaller copies.
SHARPENING = 0.125
ENLARGED_SHARPENING = 0.2

# Large frames that the network sees only as smaller copies are kept in half the memory: three colours of 21 bits, which
# span 8 from this value on. That is finer than 16-bit video, and holds the brightest light of an EXR.
LOWEST_PACKED = -2.0

# Stillness and overlays. Colours run from 0 to 1.
EQUAL_WITHIN = 0.5 / 255
ALIKE_WITHIN = 6 / 255
STANDS_OUT_FROM = 6.5 / 255
TILE = 32  # pixels
WINDOW_REACH = 3  # tiles
SHORTEST_LINE = 7  # pixels
FOLLOWS_FLOW_WITHIN = 32.5 / 255  # A sharp edge differs this much where its flow is a fifth of a pixel off.
# The patch has to be wider than a stroke, as one stroke can land on the next. It has this many samples on each side.
LOOKALIKE_SAMPLES, LOOKALIKE_STEP = 2, 5
SLOWEST_LOOKALIKE = 1.5  # pixels. A slower flow may be the overlay's own.

# Lines that flicker. The limits are off whole levels, so that rounding decides nothing in 8-bit video.
LINE_REACH, LINE_SIDE = 7, 2  # pixels: along a stretch from its middle, and across it to the picture on either side
LINE_LEAST_CONTRAST = 32.5 / 255  # at the middle. Few pixels have it, which saves the sums for the rest.
LINE_FLICKER = 10 / 255  # is assumed, unless the line changes by more, in time or along its length
LINE_MARGIN = 4.003  # The mean contrast is so many times the flicker.
LINE_SIDE_CHANGE = 1.1 / 255  # Both sides change by so much more than the line.

# Even light. The curves are used only if they leave little of the difference between matched pixels.
LEVELS, QUANTILES, KNOTS = 256, 32, 65
MOST_LIGHT_ERROR_LEFT, LEAST_LIGHT_GAIN = 0.7, 1 / 255
MOST_CONTRAST_RATIO = 16.0
FEWEST_LIGHT_SAMPLES, ENOUGH_LIGHT_SAMPLES = 64, 3000

# Tracking. Unless they are in cells, lengths are in samples of the finest thumbnail, which are 2 pixels wide.
BLOB_CHANNELS = 16
OUTLIER_CONTRAST = 0.07
LARGEST_BLOB = 12
MOST_OTHER_OUTLIERS = 32  # in the 8x5 cells around a blob
BLOB_POINTS = 8  # A blob of any size is read at so many points across, and so is each side of the ring around it.
RING_GAP = 2.5
FAINTEST_BLOB, LEAST_MASS, MOST_CLUTTER, MOST_CAMOUFLAGE = 0.13, 0.5, 0.18, 0.6
TRACK_REACH, SLOWEST_TRACK = 80.0, 2.0  # in one frame, against the background. The network follows what is slower.
PROPOSALS = 8  # Among more lookalikes, the reach shrinks until it holds about so many.
WITNESS_REACH = 2  # cells around a blob's expected place in a third frame
LEEWAY = 0.06  # half of the largest acceleration, as a share of the speed
# Only a blob as clear as this, with so few lookalikes, may do without a partner in the other frame of its pair.
CLEAR_CONTRAST, CLEAR_CLUTTER, FEW_LOOKALIKES = 0.25, 0.08, 6
THINNEST_BLOB = 6.5  # its length squared over its mass. What is thinner is likely a piece of a line.
SAME_MOTION = 1.5  # A track and a flow that differ by less are no rivals.
MISFIT_FLOOR = 0.1  # of a blob's contrast. Where two motions fit better than this, neither is proved.
# A track's doubt is a sum with these weights. They come from a logistic fit to which tracks mended a frame and which
# spoilt it, in real and generated clips. The limit is on the side of drawing nothing.
CLUTTER_DOUBT, MISFIT_DOUBT, LUCK_DOUBT, MISS_DOUBT, CROWD_DOUBT = 2.1, 7.5, 0.69, 2.1, 0.66
CROWD = 4  # More lookalikes add no doubt of their own.
ONE_SIDED_DOUBT = 2.4  # for a one-sided track that only one of two witnesses has
AREA_TRUST, AMPLE_AREA = 1.2, 90.0  # is taken off, for the log of its area in pixels, up to so many
LOWEST_LOG_CHANCE = -10.0  # A pattern that repeats is no matter of luck, so a lower chance proves no more.
SHOWN_DOUBT = 7.9  # for the share of the blob that the network's frame has already
MOST_DOUBT = -9.6
MUCH_CLEARER = 1.3  # The nearer frame's blob is drawn, unless the other has so many times its mass and contrast.
ALREADY_SHOWN = 0.3  # Any blob is left to the network if its error there is under this share of its contrast.

# The layers on a CPU.
PANEL = 32  # output channels whose weights lie together
TILES_AT_ONCE = 24  # They share each trip through a layer's weights, and their products still fit in a core's cache.
PATCH_PITCH, PATCH_HEIGHT = 64, 16  # cells that go through a whole pair in bfloat16, with a margin across and none down
PATCH_CELLS = (PATCH_HEIGHT + 4) * PATCH_PITCH + 2  # The last row's taps run over its end.
