// The sums of correlation_quads.cu from shared memory, for float32 and a patch whose taps are adjacent.
//
// Python defines the patch as for correlation.cu, TAPS_LAST if volumes are (B,H,W,T), and RESIDENT_BLOCKS. CHANNEL_TILE
// and TAP_TILE list the constants of the two sums. Which of these it defines says which kernels it wants.
#include "correlations/correlation_channels.h"
#include "correlations/correlation_taps.h"

#ifdef CHANNEL_TILE
template <class T> using SumChannels = Correlate<CHANNEL_TILE>;
#endif
#ifdef TAP_TILE
template <class T> using SumTaps = WeightedSum<false, TAP_TILE>;
template <class T> using SumMirroredTaps = WeightedSum<true, TAP_TILE>;
#endif

#if !defined(TAP_TILE)

BLOCK_KERNEL(correlate, SumChannels, SumChannels<float>::THREADS, RESIDENT_BLOCKS)

#elif !defined(CHANNEL_TILE)

// A correlation's two gradients. In one launch they share the volume's way through the cache, and leave fewer gaps.
template <class T> struct SumBothWays {
    SumTaps<T> straight;
    SumMirroredTaps<T> mirrored;

    DEVICE void operator()() const {
        if (blockIdx.x % 2) mirrored(blockIdx.x / 2);
        else straight(blockIdx.x / 2);
    }
};
BLOCK_KERNEL(sum_taps, SumTaps, SumTaps<float>::THREADS, RESIDENT_BLOCKS)
BLOCK_KERNEL(sum_both_ways, SumBothWays, SumTaps<float>::THREADS, RESIDENT_BLOCKS)
BLOCK_KERNEL(sum_mirrored_taps, SumMirroredTaps, SumTaps<float>::THREADS, RESIDENT_BLOCKS)

#else

// A weighted sum's two gradients, from tiles of one height. Alone, a small patch's correlation has too few threads to
// keep a GPU busy.
template <class T> struct WeightingBackward {
    SumChannels<T> for_weights;
    SumMirroredTaps<T> for_source;
    static_assert(SumChannels<T>::THREADS <= SumMirroredTaps<T>::THREADS, "the block has the larger size");

    DEVICE void operator()() const {
        const uint32 columns = (uint32(for_weights.width) + COLUMNS - 1) / COLUMNS;
        if (blockIdx.x >= columns) for_source(blockIdx.x - columns);
        else if (threadIdx.x < SumChannels<T>::THREADS) for_weights(blockIdx.x);
    }
};
BLOCK_KERNEL(weighting_backward, WeightingBackward, SumTaps<float>::THREADS, RESIDENT_BLOCKS)

#endif
