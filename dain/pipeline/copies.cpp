// Copies up to four planes in one call. CPU only.
#include "kernel.h"

template <class> struct CopyPlanes {
    struct Plane {
        uint8* target;
        const uint8* source;
        int64 target_stride, source_stride, row_bytes, rows;
    } planes[4];

    DEVICE void operator()(int, int, int) const {
        for (const auto [target, source, target_stride, source_stride, row_bytes, rows] : planes) {
            // One long copy is quicker, as the C library then writes whole lines of cache without reading them.
            const bool has_gaps = target_stride != row_bytes || source_stride != row_bytes;
            if (rows && !has_gaps) memcpy(target, source, rows * row_bytes);
            for (int64 y = 0; y < rows && has_gaps; ++y)
                memcpy(target + y * target_stride, source + y * source_stride, row_bytes);
        }
    }
};

GRID_KERNEL(copy_planes, CopyPlanes)
