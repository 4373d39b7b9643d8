// The kernel of the d3d12_shim example: colour, shifted by the motion vectors and darkened with depth.
// also generate: linear amd
#include "planelink_kernel.h"

PL_KERNEL void enlarge(pl_plane colour, pl_plane depth, pl_plane motion, pl_plane out) {
    int x = pl_thread_x(), y = pl_thread_y();
    if (!pl_contains(out, x, y)) return;
    int from_x = x * colour.width / out.width, from_y = y * colour.height / out.height;
    pl_rgba shift = pl_load(motion, from_x, from_y);
    pl_rgba texel = pl_load(colour, from_x + (int)shift.r, from_y + (int)shift.g);
    float light = 1.0f - pl_load(depth, from_x, from_y).r;
    pl_store(out, x, y, {texel.r * light, texel.g * light, texel.b * light, texel.a});
}
