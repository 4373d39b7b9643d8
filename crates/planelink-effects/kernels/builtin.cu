// The effects that need only colour. One thread makes one output texel.
// also generate: linear amd
#ifndef PORTABLE_H
#include "portable.h"
#endif

// Copies every bit, or between two formats every value.
PL_FUNCTION void copy_texel(SOURCE from, TARGET to) {
    int x = pl_thread_x(), y = pl_thread_y();
    if (!pl_contains(to, x, y)) return;
    if (from.format == to.format) pl_store_bits(to, x, y, pl_load_bits(from, x, y));
    else pl_store(to, x, y, pl_load(from, x, y));
}

// The four input texels around an output texel's centre, along one axis.
struct Taps {
    int first;
    float before, left, right, after;
};

PL_FUNCTION Taps catmull_rom(int index, int in_size, int out_size) {
    // The centre is at (index + 1/2) * in / out - 1/2. In floats that would be off by many steps of a 16-bit format
    // at 8K, so it is split in integers, one texel further on to keep it positive.
    pl_u32 parts = 2u * pl_u32(out_size), odd = 2u * pl_u32(index) + 1u;
    pl_u32 whole = quotient(odd, pl_u32(in_size), pl_u32(out_size), parts);
    float t = float(odd * pl_u32(in_size) + pl_u32(out_size) - whole * parts) / float(parts);
    Taps taps = {int(whole) - 2, ((-0.5f * t + 1.0f) * t - 0.5f) * t, (1.5f * t - 2.5f) * t * t + 1.0f,
                 ((-1.5f * t + 2.0f) * t + 0.5f) * t, (0.5f * t - 0.5f) * t * t};
    return taps;
}

PL_FUNCTION float weight(Taps taps, int tap) {
    return tap == 0 ? taps.before : tap == 1 ? taps.left : tap == 2 ? taps.right : taps.after;
}

// The least and the most of each channel. It passes over what is not a number.
struct Range {
    pl_rgba least, most;
};

PL_FUNCTION Range no_range() {
    float endless = float_of(0x7f800000u);
    Range range = {RGBA(endless, endless, endless, endless), RGBA(-endless, -endless, -endless, -endless)};
    return range;
}

PL_FUNCTION void widen(CHANGED(Range) range, pl_rgba c) {
    range.least = lowest(range.least, c), range.most = highest(range.most, c);
}

// A sum beside an infinity is not a number, and then the nearest texel stands in.
PL_FUNCTION float within(float sum, float least, float most, float nearest) {
    return !is_nan(sum) && least <= most ? lower(higher(sum, least), most) : nearest;
}

PL_FUNCTION pl_rgba within(pl_rgba sum, Range range, pl_rgba nearest) {
    return RGBA(within(sum.r, range.least.r, range.most.r, nearest.r), within(sum.g, range.least.g, range.most.g, nearest.g),
                within(sum.b, range.least.b, range.most.b, nearest.b), within(sum.a, range.least.a, range.most.a, nearest.a));
}

PL_FUNCTION bool is_float(int format) {
    return (format >= PL_R16_FLOAT && format <= PL_RGBA32_FLOAT) || format == PL_RG11B10_FLOAT || format >= PL_D32_FLOAT;
}

struct Filtered {
    pl_rgba value;
    // The alpha of an integer format is not the same all over, so the value is of no use.
    bool needs_alpha;
};

// Unrolled where the format and the memory are known, so that all sixteen loads are in flight together. Where the
// height stays, `step` is 0 and every row is the texel's own.
TEMPLATE2(Format, Memory) PL_FUNCTION Filtered filter_texel(SOURCE from, Taps across, Taps down, int step) {
    bool has_floats = is_float(FORMAT_OF(from, Format));
    int nearest_tap = (across.right > across.left ? 2 : 1) + 4 * (down.right > down.left ? 2 : 1);
    pl_rgba sum = {0, 0, 0, 0}, nearest = sum;
    Range inner = no_range();
    float first_alpha = 0;
    bool alpha_varies = false;
    UNROLLED_IF(Format != PL_ANY) for (int j = 0; j < 4; ++j) {
        pl_rgba row = {0, 0, 0, 0};
        UNROLLED_IF(Format != PL_ANY) for (int i = 0; i < 4; ++i) {
            pl_rgba texel = pl_load_stored WITH2(Format, Memory)(from, across.first + i, down.first + 1 + (j - 1) * step);
            row = row + texel * weight(across, i);
            if (i + j == 0) first_alpha = texel.a;
            if (texel.a != first_alpha) alpha_varies = true;
            if (!has_floats || i % 3 == 0 || j % 3 == 0) continue;
            widen(inner, texel);
            if (i + 4 * j == nearest_tap) nearest = texel;
        }
        sum = sum + row * weight(down, j);
    }
    Filtered made = {has_floats ? within(sum, inner, nearest) : sum, alpha_varies && !has_floats};
    return made;
}

// The input texels under an output texel along one axis. Where that shrinks, the filter widens to match.
struct Span {
    float centre, width;
    int first, last, step;
};

PL_FUNCTION Span span_of(int index, int in_size, int out_size) {
    // Past this many texels a thread takes only some, so that it ends soon at any ratio.
    const int most_taps = 256;
    float ratio = float(in_size) / float(out_size), width = higher(ratio, 1.0f), centre = (float(index) + 0.5f) * ratio - 0.5f;
    int first = int(rounded_down(centre - 2 * width)) + 1, last = int(rounded_down(centre + 2 * width));
    Span span = {centre, width, first, last, (last - first) / most_taps + 1};
    return span;
}

PL_FUNCTION float distance_in(Span span, int tap) {
    return higher(float(tap) - span.centre, span.centre - float(tap)) / span.width;
}

PL_FUNCTION float cubic(float t) { return t < 1 ? (1.5f * t - 2.5f) * t * t + 1 : ((2.5f - 0.5f * t) * t - 4) * t + 2; }

// For shrinking, and for alpha that varies. Integer formats have straight alpha, so a colour counts by how much of it
// shows. Float ones are taken to be premultiplied, or to be no colour at all.
PL_FUNCTION pl_rgba filter_slowly(SOURCE from, Span across, Span down) {
    pl_rgba sum = {0, 0, 0, 0}, shown = sum;
    Range inner = no_range(), visible = no_range();
    float total = 0;
    ROLLED for (int y = down.first; y <= down.last; y += down.step)
        ROLLED for (int x = across.first; x <= across.last; x += across.step) {
            float dx = distance_in(across, x), dy = distance_in(down, y), share = cubic(dx) * cubic(dy);
            pl_rgba texel = pl_load_stored(from, x, y);
            sum = sum + texel * share, shown = shown + texel * (share * texel.a), total += share;
            if (dx < 1 && dy < 1) widen(inner, texel);
            if (texel.a > 0) widen(visible, texel);
        }
    pl_rgba mean = sum * (1 / total);
    if (is_float(from.format))
        return within(mean, inner, pl_load_stored(from, int(across.centre + 0.5f), int(down.centre + 0.5f)));
    if (sum.a <= 0) return mean;
    pl_rgba colour = within(shown * (1 / sum.a), visible, mean);
    return RGBA(colour.r, colour.g, colour.b, mean.a);
}

#ifdef VULKAN
// The loads set the pace, and with a known step of 0 only four are left.
Filtered enlarge(SOURCE from, Taps across, Taps down, int step) {
    if (step == 0) return filter_texel(from, across, down, 0);
    return filter_texel(from, across, down, 1);
}
#else
template <int Format> PL_FUNCTION Filtered enlarge_known(pl_plane from, Taps across, Taps down, int step) {
#ifndef PL_LINEAR_ONLY
    if (from.memory == PL_SURFACE) return filter_texel<Format, PL_SURFACE>(from, across, down, step);
    if (from.memory == PL_TEXTURE) return filter_texel<Format, PL_TEXTURE>(from, across, down, step);
#endif
    from.channel_stride = 0;
    return filter_texel<Format, PL_LINEAR>(from, across, down, step);
}

PL_FUNCTION Filtered enlarge(SOURCE from, Taps across, Taps down, int step) {
    switch (from.channel_stride ? 0 : from.format) {
        case PL_RGBA8_UNORM: return enlarge_known<PL_RGBA8_UNORM>(from, across, down, step);
        case PL_RGBA16_UNORM: return enlarge_known<PL_RGBA16_UNORM>(from, across, down, step);
        case PL_RGBA16_FLOAT: return enlarge_known<PL_RGBA16_FLOAT>(from, across, down, step);
        case PL_RGBA32_FLOAT: return enlarge_known<PL_RGBA32_FLOAT>(from, across, down, step);
        default: return filter_texel<PL_ANY, PL_ANY>(from, across, down, step);
    }
}
#endif

// Catmull-Rom on the stored values, with pixel centres aligned and edges clamped, for any pair of sizes.
PL_FUNCTION void upscale_texel(SOURCE from, TARGET to) {
    int x = pl_thread_x(), y = pl_thread_y();
    if (!pl_contains(to, x, y)) return;
    Filtered made = {RGBA(0, 0, 0, 0), true};
    // A filter that is a 32nd wider gives the same picture, at a third of the speed.
    if (from.width <= to.width + to.width / 32 && from.height <= to.height + to.height / 32)
        made = enlarge(from, catmull_rom(x, from.width, to.width), catmull_rom(y, from.height, to.height),
                       int(from.height != to.height));
    pl_rgba value = made.value;
    if (made.needs_alpha) value = filter_slowly(from, span_of(x, from.width, to.width), span_of(y, from.height, to.height));
    pl_store_stored(to, x, y, value);
}

#if defined(SHADER_copy)
void main() { copy_texel(pl_input(0), pl_output(0)); }
#elif defined(SHADER_upscale)
void main() { upscale_texel(pl_input(0), pl_output(0)); }
#else
PL_KERNEL void copy(pl_plane from, pl_plane to) { copy_texel(from, to); }
PL_KERNEL void upscale(pl_plane from, pl_plane to) { upscale_texel(from, to); }
#endif
