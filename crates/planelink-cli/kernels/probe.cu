// The kernel of `planelink probe`. src/probe/pattern.rs has the same for the CPU.
// also generate: linear amd
#include "planelink_kernel.h"

PL_FUNCTION pl_u32 pattern(pl_u32 x, pl_u32 y, pl_u32 seed) {
    pl_u32 word = x * 0x9e3779b1u + y * 0x85ebca77u + seed * 0xc2b2ae3du;
    word = (word ^ word >> 15) * 0x2c1b3c6du;
    return word ^ word >> 13;
}

// Checks one pattern and answers with another, inverted wherever the first was wrong. A plain copy would not do:
// it would hide any fault that scrambles both directions alike.
PL_KERNEL void probe(pl_plane in, pl_plane out, pl_u32 frame) {
    int x = pl_thread_x(), y = pl_thread_y();
    if (!pl_contains(out, x, y)) return;
    bool arrived = pl_load_bits<PL_RGBA8_UNORM>(in, x, y).word[0] == pattern(x, y, 2 * frame);
    pl_u32 answer = pattern(x, y, 2 * frame + 1);
    pl_store_bits<PL_RGBA8_UNORM>(out, x, y, {{arrived ? answer : ~answer, 0, 0, 0}});
}
