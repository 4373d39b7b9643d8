// The effects that adapt to the picture. One thread makes one output texel, from the stored values.
// also generate: linear amd
#ifndef PORTABLE_H
#include "portable.h"
#endif

PL_FUNCTION float luma(pl_rgba c) { return 0.25f * (c.r + c.b) + 0.5f * c.g; }

// Loads a square of texels, whose side is 3 or 4.
TEMPLATE2(Format, Memory)
PL_FUNCTION void gather_from(SOURCE from, int left, int top, int side, CHANGED_ARRAY(pl_rgba, near)[4][4]) {
    UNROLLED for (int at = 0; at < 16; ++at)
        if (at % 4 < side && at / 4 < side) near[at / 4][at % 4] = pl_load_stored WITH2(Format, Memory)(from, left + at % 4, top + at / 4);
}

#ifdef VULKAN
#define gather gather_from
#else
template <int Format> PL_FUNCTION void gather_as(SOURCE from, int left, int top, int side, pl_rgba (&near)[4][4]) {
#ifndef PL_LINEAR_ONLY
    if (from.memory == PL_TEXTURE) return gather_from<Format, PL_TEXTURE>(from, left, top, side, near);
    if (from.memory == PL_SURFACE) return gather_from<Format, PL_SURFACE>(from, left, top, side, near);
#endif
    gather_from<Format, PL_LINEAR>(from, left, top, side, near);
}

// With the format and the memory known, all the loads are in flight together.
PL_FUNCTION void gather(SOURCE from, int left, int top, int side, pl_rgba (&near)[4][4]) {
    if (from.format == PL_RGBA8_UNORM) return gather_as<PL_RGBA8_UNORM>(from, left, top, side, near);
    if (from.format == PL_RGBA16_FLOAT) return gather_as<PL_RGBA16_FLOAT>(from, left, top, side, near);
    ROLLED for (int at = 0; at < side * side; ++at) {
        pl_rgba texel = pl_load_stored(from, left + at % side, top + at / side);
        // An index that varies would put the array in local memory.
        UNROLLED for (int place = 0; place < 16; ++place)
            if (place < side * side && place == at) near[place / side][place % side] = texel;
    }
}
#endif

// Adds more of the finest detail where contrast is low, and little where it is high, so strong edges get no halo.
PL_FUNCTION void sharpen_texel(SOURCE from, TARGET to, float strength) {
    int x = pl_thread_x(), y = pl_thread_y();
    if (!pl_contains(to, x, y)) return;
    pl_rgba near[4][4] ZEROED;
    gather(from, x - 1, y - 1, 3, near);
    pl_rgba centre = near[1][1], detail = {0, 0, 0, 0}, least = centre, most = centre;
    UNROLLED for (int at = 0; at < 9; ++at) {
        pl_rgba texel = near[at / 3][at % 3];
        detail = detail + (centre - texel) * (at % 2 == 1 ? 1 / 8.0f : 1 / 16.0f);
        least = lowest(least, texel), most = highest(most, texel);
    }
    float dark = higher(luma(least), 0), light = higher(luma(most), 0);
    float contrast = (light - dark) / (light + dark + 0.05f);
    pl_rgba sharp = centre + detail * (4 * strength * (1 - contrast));
    pl_rgba room = (most - least) * (0.25f * (1 - contrast));
    bool has_detail = !is_nan(luma(sharp));
    sharp = lowest(highest(sharp, highest(least - room, lowest(least, RGBA(0, 0, 0, 0)))), most + room);
    sharp.a = centre.a;
    // Beside an infinity there is no detail to speak of.
    pl_store_stored(to, x, y, has_detail && !is_nan(luma(sharp)) ? sharp : centre);
}

PL_FUNCTION float cubic(float offset) {
    // It is 0 from 2 on.
    float t = lower(size_of(offset), 2);
    float inner = (1.5f * t - 2.5f) * t * t + 1, outer = ((2.5f - 0.5f * t) * t - 4) * t + 2;
    return t < 1 ? inner : outer;
}

// Catmull-Rom where the picture has no direction. Along an edge it turns into a filter that is narrow across the edge
// and wide along it. No result leaves the range of its four nearest texels, so nothing rings.
PL_FUNCTION void edge_upscale_texel(SOURCE from, TARGET to) {
    int x = pl_thread_x(), y = pl_thread_y();
    if (!pl_contains(to, x, y)) return;
    float u = (float(x) + 0.5f) * (float(from.width) / float(to.width)) + 0.5f;
    float v = (float(y) + 0.5f) * (float(from.height) / float(to.height)) + 0.5f;
    int left = int(u) - 2, top = int(v) - 2;
    u -= float(left + 1), v -= float(top + 1);
    pl_rgba near[4][4] ZEROED;
    gather(from, left, top, 4, near);

    // The products of the gradients between the texels, weighted by how near they are.
    float xx = 0, yy = 0, xy = 0;
    UNROLLED for (int at = 0; at < 9; ++at) {
        int i = at % 3, j = at / 3;
        float falling = luma(near[j + 1][i + 1]) - luma(near[j][i]), rising = luma(near[j][i + 1]) - luma(near[j + 1][i]);
        float dx = float(i) + 0.5f - u, dy = float(j) + 0.5f - v, gx = falling + rising, gy = falling - rising;
        float weight = higher(1.5f - higher(dx, -dx), 0) * higher(1.5f - higher(dy, -dy), 0);
        xx += weight * gx * gx, yy += weight * gy * gy, xy += weight * gx * gy;
    }
    // The cosine and sine of twice the gradient's angle, shortened by how much the gradients disagree.
    float cosine = (xx - yy) / (xx + yy + 1e-4f), sine = 2 * xy / (xx + yy + 1e-4f);
    float agreement = cosine * cosine + sine * sine, share = 0.6f * agreement * agreement;
    // The gradient's direction, from half of that angle.
    cosine *= 1 / (root_of(agreement) + 1e-6f);
    float normal_x = root_of(higher(0.5f + 0.5f * cosine, 0)), total = 0;
    float normal_y = root_of(higher(0.5f - 0.5f * cosine, 0)) * (sine < 0 ? -1.0f : 1.0f);

    pl_rgba sum = {0, 0, 0, 0};
    UNROLLED for (int at = 0; at < 16; ++at) {
        float dx = float(at % 4) - u, dy = float(at / 4) - v, squared = dx * dx + dy * dy;
        float across = dx * normal_x + dy * normal_y, along = higher(1 - 0.2f * (squared - across * across), 0);
        float steered = 0.5f * cubic(1.3f * across) * along * along;
        float weight = (1 - share) * cubic(dx) * cubic(dy) + share * steered;
        sum = sum + near[at / 4][at % 4] * weight, total += weight;
    }
    pl_rgba least = lowest(lowest(near[1][1], near[1][2]), lowest(near[2][1], near[2][2]));
    pl_rgba most = highest(highest(near[1][1], near[1][2]), highest(near[2][1], near[2][2]));
    // In this order a sum that is not a number, as beside an infinity, gives the least.
    pl_store_stored(to, x, y, lowest(most, highest(least, sum * (1 / total))));
}

#if defined(SHADER_sharpen)
layout(push_constant) uniform Values { float strength; } values;
void main() { sharpen_texel(pl_input(0), pl_output(0), values.strength); }
#elif defined(SHADER_edge_upscale)
void main() { edge_upscale_texel(pl_input(0), pl_output(0)); }
#else
PL_KERNEL void sharpen(pl_plane from, pl_plane to, float strength) { sharpen_texel(from, to, strength); }
PL_KERNEL void edge_upscale(pl_plane from, pl_plane to) { edge_upscale_texel(from, to); }
#endif
