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

PL_FUNCTION float lower(float a, float b) { return b < a ? b : a; }
PL_FUNCTION float higher(float a, float b) { return b > a ? b : a; }

// The least and the most of each channel. It passes over what is not a number.
struct Range {
    pl_rgba least, most;
};

PL_FUNCTION Range no_range() {
    float endless = pl_detail::float_of(0x7f800000);
    return {{endless, endless, endless, endless}, {-endless, -endless, -endless, -endless}};
}

PL_FUNCTION void widen(Range& range, pl_rgba c) {
    const pl_rgba least = range.least, most = range.most;
    range.least = {lower(least.r, c.r), lower(least.g, c.g), lower(least.b, c.b), lower(least.a, c.a)};
    range.most = {higher(most.r, c.r), higher(most.g, c.g), higher(most.b, c.b), higher(most.a, c.a)};
}

// A sum beside an infinity is not a number, and then the nearest texel stands in.
PL_FUNCTION float within(float sum, float least, float most, float nearest) {
    return sum == sum && least <= most ? lower(higher(sum, least), most) : nearest;
}

PL_FUNCTION pl_rgba within(pl_rgba sum, const Range& range, pl_rgba nearest) {
    return {within(sum.r, range.least.r, range.most.r, nearest.r), within(sum.g, range.least.g, range.most.g, nearest.g),
            within(sum.b, range.least.b, range.most.b, nearest.b), within(sum.a, range.least.a, range.most.a, nearest.a)};
}

PL_FUNCTION bool is_float(int format) {
    return (format >= PL_R16_FLOAT && format <= PL_RGBA32_FLOAT) || format == PL_RG11B10_FLOAT || format >= PL_D32_FLOAT;
}

struct Filtered {
    pl_rgba value;
    // The alpha of an integer format is not the same all over, so the value is of no use.
    bool needs_alpha;
};

// Unrolled where the format and the memory are known, so that all sixteen loads are in flight together.
template <int Format, int Memory> PL_FUNCTION Filtered filter(const pl_plane& in, const Taps& across, const Taps& down) {
    [[maybe_unused]] constexpr int unrolled = Format == PL_ANY ? 1 : 4;
    const bool has_floats = is_float(Format == PL_ANY ? in.format : Format);
    const int nearest_tap = (across.right > across.left ? 2 : 1) + 4 * (down.right > down.left ? 2 : 1);
    pl_rgba sum = {0, 0, 0, 0}, nearest = sum;
    Range inner = no_range();
    float first_alpha = 0;
    bool alpha_varies = false;
#pragma unroll unrolled
    for (int j = 0; j < 4; ++j) {
        pl_rgba row = {0, 0, 0, 0};
#pragma unroll unrolled
        for (int i = 0; i < 4; ++i) {
            pl_rgba texel = pl_load_stored<Format, Memory>(in, across.first + i, down.first + j);
            row = row + texel * weight(across, i);
            if (i + j == 0) first_alpha = texel.a;
            alpha_varies |= texel.a != first_alpha;
            if (!has_floats || i % 3 == 0 || j % 3 == 0) continue;
            widen(inner, texel);
            if (i + 4 * j == nearest_tap) nearest = texel;
        }
        sum = sum + row * weight(down, j);
    }
    return {has_floats ? within(sum, inner, nearest) : sum, alpha_varies && !has_floats};
}

// The input texels under an output texel along one axis. Where that shrinks, the filter widens to match.
struct Span {
    float centre, width;
    int first, last, step;
};

PL_FUNCTION Span span_of(int index, int in_size, int out_size) {
    // Past this many texels a thread takes only some, so that it ends soon at any ratio.
    const int most_taps = 256;
    float ratio = (float)in_size / (float)out_size, width = higher(ratio, 1), centre = ((float)index + 0.5f) * ratio - 0.5f;
    int first = (int)pl_detail::below(centre - 2 * width) + 1, last = (int)pl_detail::below(centre + 2 * width);
    return {centre, width, first, last, (last - first) / most_taps + 1};
}

PL_FUNCTION float distance_in(const Span& span, int tap) {
    return higher((float)tap - span.centre, span.centre - (float)tap) / span.width;
}

PL_FUNCTION float cubic(float t) { return t < 1 ? (1.5f * t - 2.5f) * t * t + 1 : ((2.5f - 0.5f * t) * t - 4) * t + 2; }

// For shrinking, and for alpha that varies. Integer formats have straight alpha, so a colour counts by how much of it
// shows. Float ones are taken to be premultiplied, or to be no colour at all.
PL_FUNCTION pl_rgba filter_slowly(const pl_plane& in, const Span& across, const Span& down) {
    pl_rgba sum = {0, 0, 0, 0}, shown = sum;
    Range inner = no_range(), visible = no_range();
    float total = 0;
#pragma unroll 1
    for (int y = down.first; y <= down.last; y += down.step)
#pragma unroll 1
        for (int x = across.first; x <= across.last; x += across.step) {
            float dx = distance_in(across, x), dy = distance_in(down, y), share = cubic(dx) * cubic(dy);
            pl_rgba texel = pl_load_stored(in, x, y);
            sum = sum + texel * share, shown = shown + texel * (share * texel.a), total += share;
            if (dx < 1 && dy < 1) widen(inner, texel);
            if (texel.a > 0) widen(visible, texel);
        }
    pl_rgba mean = sum * (1 / total);
    if (is_float(in.format))
        return within(mean, inner, pl_load_stored(in, (int)(across.centre + 0.5f), (int)(down.centre + 0.5f)));
    if (sum.a <= 0) return mean;
    pl_rgba colour = within(shown * (1 / sum.a), visible, mean);
    return {colour.r, colour.g, colour.b, mean.a};
}

template <int Format> PL_FUNCTION Filtered filter_known(pl_plane in, const Taps& across, const Taps& down) {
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
    Filtered made = {{0, 0, 0, 0}, true};
    if (in.width <= out.width && in.height <= out.height) switch (in.channel_stride ? 0 : in.format) {
            case PL_RGBA8_UNORM: made = filter_known<PL_RGBA8_UNORM>(in, across, down); break;
            case PL_RGBA16_UNORM: made = filter_known<PL_RGBA16_UNORM>(in, across, down); break;
            case PL_RGBA16_FLOAT: made = filter_known<PL_RGBA16_FLOAT>(in, across, down); break;
            case PL_RGBA32_FLOAT: made = filter_known<PL_RGBA32_FLOAT>(in, across, down); break;
            default: made = filter<PL_ANY, PL_ANY>(in, across, down);
        }
    pl_rgba value = made.value;
    if (made.needs_alpha) value = filter_slowly(in, span_of(x, in.width, out.width), span_of(y, in.height, out.height));
    pl_store_stored(out, x, y, value);
}
