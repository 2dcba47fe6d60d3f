// A correlation's kernel size, stride, padding and dilation only choose which pixels' products are summed. So the
// channels are summed once per pixel, into a dense volume, and these kernels lay the windows over that.
#include "kernel.h"

// On a GPU, Python defines what the loops and divisions depend on.
#ifdef WINDOW_Y
#define FIXED(field, constant) constant
#else
#define FIXED(field, constant) int(field)
#endif

struct WindowAxis {
    int64 dense_size, size, window, stride, padding, dilation;
};

template <class T> struct SumWindows {
    T* result;
    const Wide<T>* dense;
    WindowAxis down, across;

    DEVICE void operator()(int x, int y, int z) const {
        const int height = down.dense_size, width = across.dense_size;
        const int top = y * int(down.stride) - int(down.padding), left = x * int(across.stride) - int(across.padding);
        Wide<T> sum = 0;
        for (int j = 0; j < FIXED(down.window, WINDOW_Y); ++j) {
            for (int i = 0; i < FIXED(across.window, WINDOW_X); ++i) {
                const int row = top + j * int(down.dilation), column = left + i * int(across.dilation);
                if (uint32(row) < uint32(height) && uint32(column) < uint32(width))
                    sum += dense[(z * height + row) * width + column];
            }
        }
        result[(z * int(down.size) + y) * int(across.size) + x] = sum;
    }
};
GRID_KERNEL(sum_windows, SumWindows)

// The transpose: each dense pixel gathers from the windows that cover it.
template <class T> struct SpreadWindows {
    Wide<T>* dense;
    const T* grad;
    WindowAxis down, across;

    DEVICE void operator()(int x, int y, int z) const {
        const int height = down.size, width = across.size;
        const int stride_y = FIXED(down.stride, STRIDE_Y), stride_x = FIXED(across.stride, STRIDE_X);
        Wide<T> sum = 0;
        for (int j = 0; j < FIXED(down.window, WINDOW_Y); ++j) {
            const int top = y + int(down.padding) - j * int(down.dilation), row = top / stride_y;
            if (row * stride_y != top || uint32(row) >= uint32(height)) continue;
            for (int i = 0; i < FIXED(across.window, WINDOW_X); ++i) {
                const int left = x + int(across.padding) - i * int(across.dilation), column = left / stride_x;
                if (column * stride_x == left && uint32(column) < uint32(width))
                    sum += Wide<T>(grad[(z * height + row) * width + column]);
            }
        }
        dense[(z * int(down.dense_size) + y) * int(across.dense_size) + x] = sum;
    }
};
GRID_KERNEL(spread_windows, SpreadWindows)
