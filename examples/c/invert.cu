// also generate: linear amd
#include "planelink_kernel.h"

PL_KERNEL void invert(pl_plane input, pl_plane output) {
    int x = pl_thread_x(), y = pl_thread_y();
    if (!pl_contains(output, x, y)) return;
    pl_bits texel = pl_load_bits<PL_RGBA8_UNORM>(input, x, y);
    texel.word[0] ^= 0x00ffffff;
    pl_store_bits<PL_RGBA8_UNORM>(output, x, y, texel);
}
