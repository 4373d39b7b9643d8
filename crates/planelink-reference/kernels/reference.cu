// The reference frame's kernel: every input is read, and every output texel is written. It takes raw pointers or
// surfaces, as the yardstick's does, so that the two differ only in how the frame gets there.
// also generate: linear amd
#include "planelink_kernel.h"

#ifdef PL_TARGET_NVIDIA
PL_FUNCTION pl_u32 add_halves(pl_u32 a, pl_u32 b) {
    asm("add.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
}
PL_FUNCTION pl_u32 two_halves(float value) {
    pl_u32 pair;
    asm("{ .reg .f16 h; cvt.rn.f16.f32 h, %1; mov.b32 %0, {h, h}; }" : "=r"(pair) : "f"(value));
    return pair;
}
#else
union Halves {
    pl_u32 bits;
    _Float16 half[2];
};
PL_FUNCTION pl_u32 add_halves(pl_u32 a, pl_u32 b) {
    Halves sum = {a}, other = {b};
    sum.half[0] += other.half[0];
    sum.half[1] += other.half[1];
    return sum.bits;
}
PL_FUNCTION pl_u32 two_halves(float value) {
    Halves pair;
    pair.half[0] = pair.half[1] = (_Float16)value;
    return pair.bits;
}
#endif

struct alignas(8) Half4 {
    pl_u32 xy, zw;
};

PL_FUNCTION Half4 shade(Half4 colour, float depth, pl_u32 motion) {
    return {add_halves(colour.xy, motion), add_halves(colour.zw, two_halves(depth))};
}

PL_KERNEL void on_buffers(const Half4* colour, const float* depth, const pl_u32* motion, Half4* out, pl_u32 colour_pitch,
                          pl_u32 depth_pitch, pl_u32 motion_pitch, pl_u32 out_pitch, int width, int height) {
    int x = pl_thread_x(), y = pl_thread_y();
    if (x >= width || y >= height) return;
    out[y * (out_pitch / 8) + x] = shade(colour[y / 3 * (colour_pitch / 8) + x / 3], depth[y / 3 * (depth_pitch / 4) + x / 3],
                                         motion[y * (motion_pitch / 4) + x]);
}

#ifndef PL_LINEAR_ONLY
extern "C" __attribute__((global)) void on_surfaces(pl_u64 colour, pl_u64 depth, pl_u64 motion, pl_u64 out, int width, int height) {
    int x = pl_thread_x(), y = pl_thread_y();
    if (x >= width || y >= height) return;
    Half4 near;
    pl_u32 far, moved;
    asm("suld.b.2d.v2.b32.trap {%0, %1}, [%2, {%3, %4}];" : "=r"(near.xy), "=r"(near.zw) : "l"(colour), "r"(x / 3 * 8), "r"(y / 3));
    asm("suld.b.2d.b32.trap {%0}, [%1, {%2, %3}];" : "=r"(far) : "l"(depth), "r"(x / 3 * 4), "r"(y / 3));
    asm("suld.b.2d.b32.trap {%0}, [%1, {%2, %3}];" : "=r"(moved) : "l"(motion), "r"(x * 4), "r"(y));
    Half4 result = shade(near, __builtin_bit_cast(float, far), moved);
    asm volatile("sust.b.2d.v2.b32.trap [%0, {%1, %2}], {%3, %4};" ::"l"(out), "r"(x * 8), "r"(y), "r"(result.xy), "r"(result.zw));
}
#endif
