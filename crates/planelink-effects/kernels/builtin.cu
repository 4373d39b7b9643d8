// The effects that need only colour. One thread makes one output texel, in blocks of 32 by 8.
// also generate: linear amd
#include "planelink_kernel.h"

// Copies every bit. The planes have one format.
PL_KERNEL void copy(pl_plane in, pl_plane out) {
    int x = pl_thread_x(), y = pl_thread_y();
    if (pl_contains(out, x, y)) pl_store_bits(out, x, y, pl_load_bits(in, x, y));
}

// The four input texels around an output texel's centre, along one axis.
struct Taps {
    int first;
    float before, left, right, after;
};

PL_FUNCTION Taps catmull_rom(int index, int in_size, int out_size) {
    // The centre is at (index + 1/2) * in / out - 1/2. In floats that would be off by many steps of a 16-bit format
    // at 8K, so it is split in integers, one texel further on to keep it positive.
    pl_u32 parts = 2u * out_size;
    pl_u64 centre = (pl_u64)(2u * index + 1) * (pl_u32)in_size + (pl_u32)out_size;
    pl_u32 whole = centre >> 32 ? (pl_u32)(centre / parts) : (pl_u32)centre / parts;
    float t = (float)((pl_u32)centre - whole * parts) / (float)parts;
    return {(int)whole - 2, ((-0.5f * t + 1.0f) * t - 0.5f) * t, (1.5f * t - 2.5f) * t * t + 1.0f,
            ((-1.5f * t + 2.0f) * t + 0.5f) * t, (0.5f * t - 0.5f) * t * t};
}

PL_FUNCTION float weight(const Taps& taps, int tap) {
    return tap == 0 ? taps.before : tap == 1 ? taps.left : tap == 2 ? taps.right : taps.after;
}

// Unrolled where the format and the memory are known, so that all sixteen loads are in flight together.
template <int Format, int Memory> PL_FUNCTION pl_rgba filter(const pl_plane& in, const Taps& across, const Taps& down) {
    [[maybe_unused]] constexpr int unrolled = Format == PL_ANY ? 1 : 4;
    pl_rgba sum = {0, 0, 0, 0};
#pragma unroll unrolled
    for (int j = 0; j < 4; ++j) {
        pl_rgba row = {0, 0, 0, 0};
#pragma unroll unrolled
        for (int i = 0; i < 4; ++i)
            row = row + pl_load_stored<Format, Memory>(in, across.first + i, down.first + j) * weight(across, i);
        sum = sum + row * weight(down, j);
    }
    return sum;
}

template <int Format> PL_FUNCTION pl_rgba filter_known(pl_plane in, const Taps& across, const Taps& down) {
#ifndef PL_LINEAR_ONLY
    if (in.memory == PL_SURFACE) return filter<Format, PL_SURFACE>(in, across, down);
    if (in.memory == PL_TEXTURE) return filter<Format, PL_TEXTURE>(in, across, down);
#endif
    in.channel_stride = 0;
    return filter<Format, PL_LINEAR>(in, across, down);
}

// Catmull-Rom on the stored values, with pixel centres aligned and edges clamped, for any pair of sizes.
PL_KERNEL void upscale(pl_plane in, pl_plane out) {
    int x = pl_thread_x(), y = pl_thread_y();
    if (!pl_contains(out, x, y)) return;
    Taps across = catmull_rom(x, in.width, out.width), down = catmull_rom(y, in.height, out.height);
    pl_rgba value;
    switch (in.channel_stride ? 0 : in.format) {
        case PL_RGBA8_UNORM: value = filter_known<PL_RGBA8_UNORM>(in, across, down); break;
        case PL_RGBA16_UNORM: value = filter_known<PL_RGBA16_UNORM>(in, across, down); break;
        case PL_RGBA16_FLOAT: value = filter_known<PL_RGBA16_FLOAT>(in, across, down); break;
        case PL_RGBA32_FLOAT: value = filter_known<PL_RGBA32_FLOAT>(in, across, down); break;
        default: value = filter<PL_ANY, PL_ANY>(in, across, down);
    }
    pl_store_stored(out, x, y, value);
}
