// The kernels that test the header. `values` holds one RGBA of floats for each texel of `plane`, row by row.
// also generate: linear amd
#include "planelink_kernel.h"

PL_KERNEL void load(pl_plane plane, pl_rgba* values, int stored) {
    int x = pl_thread_x(), y = pl_thread_y();
    if (pl_contains(plane, x, y)) values[y * plane.width + x] = stored ? pl_load_stored(plane, x, y) : pl_load(plane, x, y);
}

// Threads outside the plane store too, and must leave no trace.
PL_KERNEL void store(pl_plane plane, pl_rgba* values, int stored) {
    int x = pl_thread_x(), y = pl_thread_y();
    pl_rgba value = values[pl_contains(plane, x, y) ? y * plane.width + x : 0];
    stored ? pl_store_stored(plane, x, y, value) : pl_store(plane, x, y, value);
    pl_store_bits(plane, -1 - x, y, {{1, 2, 3, 4}});
}

// Replaces each value with the sample at its red and green.
PL_KERNEL void sample(pl_plane plane, pl_rgba* values, int) {
    int x = pl_thread_x(), y = pl_thread_y(), at = y * plane.width + x;
    if (pl_contains(plane, x, y)) values[at] = pl_sample(plane, values[at].r, values[at].g);
}
