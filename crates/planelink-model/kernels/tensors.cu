// Moves pictures between planes and a network's tensors, and resets its state.
#include "planelink_kernel.h"

// As in src/tensors.rs. Strides count elements.
struct Tensor {
    int width, height, channels;
    int is_half;
    int is_rgba16f;  // Each texel is four halves, aligned as one.
    pl_u32 shuffle;
    pl_u32 channel_stride, row_stride, column_stride;
};

// A thread takes this many texels of a column, so that their loads wait together.
enum { ROWS = 4 };

// Rows go from the bottom up. A network goes from the top down, so each finds in the cache what the other wrote last.
PL_FUNCTION int first_row(int rows) { return ((rows - 1) / ROWS - pl_thread_y()) * ROWS; }

PL_FUNCTION pl_u64 place_of(const pl_u8* first, const Tensor& t, pl_u32 x, pl_u32 y) {
    pl_u32 within = 0;
    if (t.shuffle > 1) within = y % t.shuffle * t.shuffle + x % t.shuffle, x /= t.shuffle, y /= t.shuffle;
    pl_u64 elements = (pl_u64)y * t.row_stride + (pl_u64)x * t.column_stride + (pl_u64)within * t.channel_stride;
    return (pl_u64)first + elements * (t.is_half ? 2 : 4);
}

PL_FUNCTION pl_u64 channel_step(const Tensor& t) { return (pl_u64)t.channel_stride * (t.shuffle * t.shuffle); }

PL_FUNCTION void store(pl_u64 at, const Tensor& t, pl_rgba c) {
    if (t.is_rgba16f) return pl_detail::write(at, 8, pl_detail::encode(PL_RGBA16_FLOAT, c));
#pragma unroll
    for (int channel = 0; channel < 4; ++channel) {
        if (channel >= t.channels) break;
        float value = channel == 0 ? c.r : channel == 1 ? c.g : channel == 2 ? c.b : c.a;
        pl_u64 step = channel * channel_step(t);
        if (t.is_half) pl_detail::write(at + 2 * step, 2, {{pl_detail::to_half(value)}});
        else pl_detail::write(at + 4 * step, 4, {{pl_detail::bits_of(value)}});
    }
}

// The tensor shows the plane from `left`, `top`. Beyond the plane's edge it repeats that edge.
PL_KERNEL void read_plane(pl_plane from, pl_u8* to, Tensor t, int left, int top) {
    int x = pl_thread_x(), y = first_row(t.height);
    if (x >= t.width || y < 0) return;
    t.shuffle = 1;
    if (t.is_rgba16f && from.format == PL_RGBA16_FLOAT && from.memory != PL_TEXTURE && y + ROWS <= t.height) {
        pl_bits texels[ROWS];
#pragma unroll
        for (int row = 0; row < ROWS; ++row) texels[row] = pl_load_bits<PL_RGBA16_FLOAT>(from, left + x, top + y + row);
#pragma unroll
        for (int row = 0; row < ROWS; ++row) pl_detail::write(place_of(to, t, x, y + row), 8, texels[row]);
        return;
    }
#pragma unroll 1
    for (int row = y; row < y + ROWS && row < t.height; ++row)
        store(place_of(to, t, x, row), t, pl_load_stored(from, left + x, top + row));
}

PL_FUNCTION float element(pl_u64 at, const Tensor& t, int channel) {
    pl_u64 step = channel * channel_step(t);
    return t.is_half ? pl_detail::from_half(pl_detail::read(at + 2 * step, 2).word[0])
                     : pl_detail::float_of(pl_detail::read(at + 4 * step, 4).word[0]);
}

// Bilinear, in a form that keeps a constant alpha exact.
template <int Format> PL_FUNCTION float alpha_at(const pl_plane& from, const pl_plane& to, int x, int y) {
    if (from.width == to.width && from.height == to.height) return pl_load_stored<Format>(from, x, y).a;
    float across = ((float)x + 0.5f) * ((float)from.width / (float)to.width) - 0.5f;
    float down = ((float)y + 0.5f) * ((float)from.height / (float)to.height) - 0.5f;
    float left = pl_detail::below(across), top = pl_detail::below(down), rows[2];
#pragma unroll
    for (int j = 0; j < 2; ++j) {
        float first = pl_load_stored<Format>(from, (int)left, (int)top + j).a;
        rows[j] = first + (pl_load_stored<Format>(from, (int)left + 1, (int)top + j).a - first) * (across - left);
    }
    return rows[0] + (rows[1] - rows[0]) * (down - top);
}

// The part of a tensor that is kept, and where the tensor's corner lies in the plane.
struct Tile { int first_x, first_y, end_x, end_y, left, top; };

// One channel becomes grey.
PL_FUNCTION pl_rgba load(pl_u64 at, const Tensor& t) {
    pl_rgba c = {element(at, t, 0), 0, 0, 1};
    c.g = t.channels > 1 ? element(at, t, 1) : c.r;
    c.b = t.channels > 2 ? element(at, t, 2) : t.channels > 1 ? 0 : c.r;
    if (t.channels > 3) c.a = element(at, t, 3);
    return c;
}

PL_FUNCTION pl_bits load_rgba16f(pl_u64 at, const Tensor& t) {
    if (t.is_rgba16f) return pl_detail::read(at, 8);
    pl_u32 c[4];
#pragma unroll
    for (int channel = 0; channel < 4; ++channel)
        c[channel] = pl_detail::read(at + 2 * channel * channel_step(t), 2).word[0];
    return {{c[0] | c[1] << 16, c[2] | c[3] << 16}};
}

// With fewer than four channels, alpha is that of `alpha` if `has_alpha`, and otherwise 1.
PL_KERNEL void write_plane(const pl_u8* from, Tensor t, Tile tile, pl_plane to, pl_plane alpha, int has_alpha) {
    int x = tile.first_x + pl_thread_x(), y = tile.first_y + first_row(tile.end_y - tile.first_y), to_x = tile.left + x;
    int end = tile.end_y < to.height - tile.top ? tile.end_y : to.height - tile.top;
    if (x >= tile.end_x || to_x >= to.width || y < tile.first_y) return;
    if (t.is_half && t.channels == 4 && to.format == PL_RGBA16_FLOAT && y + ROWS <= end) {
        pl_bits texels[ROWS];
#pragma unroll
        for (int row = 0; row < ROWS; ++row) texels[row] = load_rgba16f(place_of(from, t, x, y + row), t);
#pragma unroll
        for (int row = 0; row < ROWS; ++row) pl_store_bits<PL_RGBA16_FLOAT>(to, to_x, tile.top + y + row, texels[row]);
        return;
    }
#pragma unroll 1
    for (int row = y; row < y + ROWS && row < end; ++row) {
        pl_rgba c = load(place_of(from, t, x, row), t);
        int to_y = tile.top + row;
        if (has_alpha && t.channels < 4)
            c.a = alpha.format == PL_RGBA16_FLOAT ? alpha_at<PL_RGBA16_FLOAT>(alpha, to, to_x, to_y)
                : alpha.format == PL_RGBA8_UNORM  ? alpha_at<PL_RGBA8_UNORM>(alpha, to, to_x, to_y)
                                                  : alpha_at<PL_ANY>(alpha, to, to_x, to_y);
        pl_store_stored(to, to_x, to_y, c);
    }
}

// Both are whole chunks of 16 bytes. `threads` is the size of the grid, which is small so that most frames pay little.
PL_KERNEL void reset_state(pl_u8* state, const pl_u8* initial, pl_u64 bytes, pl_u32 threads, pl_u32 reset) {
    if (!reset) return;
    for (pl_u64 at = 16ull * pl_thread_x(); at < bytes; at += 16ull * threads)
        pl_detail::write((pl_u64)state + at, 16, pl_detail::read((pl_u64)initial + at, 16));
}
