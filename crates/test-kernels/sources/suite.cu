// The conformance suite's kernels.
// also generate: linear amd
#include "planelink_kernel.h"

PL_KERNEL void copy_bits(pl_plane in, pl_plane out) {
    int x = pl_thread_x(), y = pl_thread_y();
    pl_store_bits(out, x, y, pl_load_bits(in, x, y));
}

PL_KERNEL void copy_values(pl_plane in, pl_plane out) {
    int x = pl_thread_x(), y = pl_thread_y();
    pl_store(out, x, y, pl_load(in, x, y));
}

PL_KERNEL void resample(pl_plane in, pl_plane out) {
    int x = pl_thread_x(), y = pl_thread_y();
    pl_store(out, x, y, pl_sample(in, (x + 0.5f) / out.width, (y + 0.5f) / out.height));
}

// The rest take R32 uint planes. `in` and `out` may be one plane.
PL_KERNEL void stir(pl_plane in, pl_plane out) {
    int x = pl_thread_x(), y = pl_thread_y();
    pl_store_bits(out, x, y, {{pl_load_bits(in, x, y).word[0] * 3u + x + 1000u * y}});
}

PL_KERNEL void stir_pointers(const pl_u32* in, pl_u32 in_pitch, pl_u32* out, pl_u32 out_pitch, int width, int height) {
    int x = pl_thread_x(), y = pl_thread_y();
    if (x < width && y < height) out[y * (out_pitch / 4) + x] = in[y * (in_pitch / 4) + x] * 3u + x + 1000u * y;
}

PL_KERNEL void accumulate(pl_plane in, pl_u32* history, const pl_u32* weights, pl_u32 salt) {
    int x = pl_thread_x(), y = pl_thread_y();
    if (pl_contains(in, x, y)) history[y * in.width + x] += pl_load_bits(in, x, y).word[0] * weights[x] + salt;
}

// Reads what other blocks of the launch before wrote.
PL_KERNEL void emit_reversed(const pl_u32* history, pl_plane out) {
    int x = pl_thread_x(), y = pl_thread_y();
    if (pl_contains(out, x, y)) pl_store_bits(out, x, y, {{history[out.width * out.height - 1 - (y * out.width + x)]}});
}

// One step of a long chain. Each block reads what the others wrote in the step before.
PL_KERNEL void shuffle(const pl_u32* from, pl_u32* to, pl_u32 count, pl_u32 salt) {
    pl_u32 at = pl_thread_x();
    if (at < count) to[at] = from[(at * 7919 + 13) % count] * 3 + salt;
}

// Writes a row of six floats.
PL_KERNEL void show_values(pl_plane out, pl_u32 count, pl_frame frame) {
    int x = pl_thread_x();
    float value = x == 0 ? (float)frame.number : x == 1 ? frame.time : x == 2 ? (float)count
                : x == 3 ? pl_value_at(frame, "camera", 4) : x == 4 ? pl_value_at(frame, "camera", 6, -1)
                : pl_value(frame, "absent", 7);
    pl_store(out, x, pl_thread_y(), {value, 0, 0, 0});
}

#ifndef PL_LINEAR_ONLY
// A closed kernel's way with an R32F plane: the hardware's filter, a quarter texel to the right, and a raw surface.
extern "C" __attribute__((global)) void filter_raw(pl_u64 texture, pl_u64 surface, int width, int height) {
    int x = pl_thread_x(), y = pl_thread_y();
    if (x >= width || y >= height) return;
    float r, g, b, a;
    asm("tex.2d.v4.f32.f32 {%0, %1, %2, %3}, [%4, {%5, %6}];"
        : "=f"(r), "=f"(g), "=f"(b), "=f"(a)
        : "l"(texture), "f"(x + 0.75f), "f"(y + 0.5f));
    asm volatile("sust.b.2d.b32.trap [%0, {%1, %2}], {%3};" ::"l"(surface), "r"(x * 4), "r"(y), "r"(__builtin_bit_cast(pl_u32, r)));
}
#endif
