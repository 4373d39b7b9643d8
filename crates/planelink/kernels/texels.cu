// A program's fills and copies of planes. src/compute/cpu/steps.rs has the same for the CPU.
// also generate: linear amd
#include "planelink_kernel.h"

PL_KERNEL void fill_texels(pl_plane to, pl_bits texel) {
    pl_store_bits(to, pl_thread_x(), pl_thread_y(), texel);
}

// The planes have one size. Within one format it keeps every bit.
PL_KERNEL void copy_texels(pl_plane from, pl_plane to) {
    int x = pl_thread_x(), y = pl_thread_y();
    if (!pl_contains(to, x, y)) return;
    if (from.format == to.format) pl_store_bits(to, x, y, pl_load_bits(from, x, y));
    else pl_store(to, x, y, pl_load(from, x, y));
}
