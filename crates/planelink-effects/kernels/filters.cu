// The effects that adapt to the picture. One thread makes one output texel, from the stored values.
// also generate: linear amd
#include "planelink_kernel.h"

PL_FUNCTION float lower(float a, float b) { return b < a ? b : a; }
PL_FUNCTION float higher(float a, float b) { return b > a ? b : a; }
PL_FUNCTION float luma(pl_rgba c) { return 0.25f * (c.r + c.b) + 0.5f * c.g; }
PL_FUNCTION pl_rgba lower(pl_rgba p, pl_rgba q) { return {lower(p.r, q.r), lower(p.g, q.g), lower(p.b, q.b), lower(p.a, q.a)}; }
PL_FUNCTION pl_rgba higher(pl_rgba p, pl_rgba q) {
    return {higher(p.r, q.r), higher(p.g, q.g), higher(p.b, q.b), higher(p.a, q.a)};
}

template <int Format, int Memory, int Side>
PL_FUNCTION void gather_from(const pl_plane& in, int left, int top, pl_rgba (&to)[Side][Side]) {
#pragma unroll
    for (int j = 0; j < Side; ++j)
#pragma unroll
        for (int i = 0; i < Side; ++i) to[j][i] = pl_load_stored<Format, Memory>(in, left + i, top + j);
}

template <int Format, int Side> PL_FUNCTION void gather_as(const pl_plane& in, int left, int top, pl_rgba (&to)[Side][Side]) {
#if defined(PL_TARGET_NVIDIA) && !defined(PL_LINEAR_ONLY)
    if (in.memory == PL_TEXTURE) return gather_from<Format, PL_TEXTURE>(in, left, top, to);
    if (in.memory == PL_SURFACE) return gather_from<Format, PL_SURFACE>(in, left, top, to);
#endif
    gather_from<Format, PL_LINEAR>(in, left, top, to);
}

// With the format and the memory known, all the loads are in flight together.
template <int Side> PL_FUNCTION void gather(const pl_plane& in, int left, int top, pl_rgba (&to)[Side][Side]) {
    if (in.format == PL_RGBA8_UNORM) return gather_as<PL_RGBA8_UNORM>(in, left, top, to);
    if (in.format == PL_RGBA16_FLOAT) return gather_as<PL_RGBA16_FLOAT>(in, left, top, to);
#pragma unroll 1
    for (int at = 0; at < Side * Side; ++at) {
        pl_rgba texel = pl_load_stored(in, left + at % Side, top + at / Side);
        // An index that varies would put the array in local memory.
#pragma unroll
        for (int place = 0; place < Side * Side; ++place)
            if (place == at) to[place / Side][place % Side] = texel;
    }
}

// Adds more of the finest detail where contrast is low, and little where it is high, so strong edges get no halo.
PL_KERNEL void sharpen(pl_plane in, pl_plane out, pl_frame frame) {
    int x = pl_thread_x(), y = pl_thread_y();
    if (!pl_contains(out, x, y)) return;
    pl_rgba near[3][3] = {};
    gather(in, x - 1, y - 1, near);
    pl_rgba centre = near[1][1], detail = {0, 0, 0, 0}, least = centre, most = centre;
#pragma unroll
    for (int at = 0; at < 9; ++at) {
        pl_rgba texel = near[at / 3][at % 3];
        detail = detail + (centre - texel) * (at % 2 ? 1 / 8.0f : 1 / 16.0f);
        least = lower(least, texel), most = higher(most, texel);
    }
    float dark = higher(luma(least), 0), light = higher(luma(most), 0);
    float contrast = (light - dark) / (light + dark + 0.05f);
    pl_rgba sharp = centre + detail * (4 * pl_value(frame, "strength", 0.5f) * (1 - contrast));
    pl_rgba room = (most - least) * (0.25f * (1 - contrast));
    sharp = lower(higher(sharp, higher(least - room, lower(least, {0, 0, 0, 0}))), most + room);
    sharp.a = centre.a;
    // Beside an infinity there is no detail to speak of.
    pl_store_stored(out, x, y, luma(sharp) == luma(sharp) ? sharp : centre);
}

PL_FUNCTION float cubic(float distance) {
    // It is 0 from 2 on.
    float t = lower(__builtin_fabsf(distance), 2);
    float inner = (1.5f * t - 2.5f) * t * t + 1, outer = ((2.5f - 0.5f * t) * t - 4) * t + 2;
    return t < 1 ? inner : outer;
}

// Catmull-Rom where the picture has no direction. Along an edge it turns into a filter that is narrow across the edge
// and wide along it. No result leaves the range of its four nearest texels, so nothing rings.
PL_KERNEL void edge_upscale(pl_plane in, pl_plane out) {
    int x = pl_thread_x(), y = pl_thread_y();
    if (!pl_contains(out, x, y)) return;
    float u = ((float)x + 0.5f) * ((float)in.width / (float)out.width) + 0.5f;
    float v = ((float)y + 0.5f) * ((float)in.height / (float)out.height) + 0.5f;
    int left = (int)u - 2, top = (int)v - 2;
    u -= (float)(left + 1), v -= (float)(top + 1);
    pl_rgba near[4][4] = {};
    gather(in, left, top, near);

    // The products of the gradients between the texels, weighted by how near they are.
    float xx = 0, yy = 0, xy = 0;
#pragma unroll
    for (int at = 0; at < 9; ++at) {
        int i = at % 3, j = at / 3;
        float falling = luma(near[j + 1][i + 1]) - luma(near[j][i]), rising = luma(near[j][i + 1]) - luma(near[j + 1][i]);
        float dx = (float)i + 0.5f - u, dy = (float)j + 0.5f - v, gx = falling + rising, gy = falling - rising;
        float weight = higher(1.5f - higher(dx, -dx), 0) * higher(1.5f - higher(dy, -dy), 0);
        xx += weight * gx * gx, yy += weight * gy * gy, xy += weight * gx * gy;
    }
    // The cosine and sine of twice the gradient's angle, shortened by how much the gradients disagree.
    float cosine = (xx - yy) / (xx + yy + 1e-4f), sine = 2 * xy / (xx + yy + 1e-4f);
    float agreement = cosine * cosine + sine * sine, share = 0.6f * agreement * agreement;
    // The gradient's direction, from half of that angle.
    cosine *= 1 / (__builtin_sqrtf(agreement) + 1e-6f);
    float normal_x = __builtin_sqrtf(higher(0.5f + 0.5f * cosine, 0)), total = 0;
    float normal_y = __builtin_sqrtf(higher(0.5f - 0.5f * cosine, 0)) * (sine < 0 ? -1.0f : 1.0f);

    pl_rgba sum = {0, 0, 0, 0};
#pragma unroll
    for (int at = 0; at < 16; ++at) {
        float dx = (float)(at % 4) - u, dy = (float)(at / 4) - v, squared = dx * dx + dy * dy;
        float across = dx * normal_x + dy * normal_y, along = higher(1 - 0.2f * (squared - across * across), 0);
        float steered = 0.5f * cubic(1.3f * across) * along * along;
        float weight = (1 - share) * cubic(dx) * cubic(dy) + share * steered;
        sum = sum + near[at / 4][at % 4] * weight, total += weight;
    }
    pl_rgba least = lower(lower(near[1][1], near[1][2]), lower(near[2][1], near[2][2]));
    pl_rgba most = higher(higher(near[1][1], near[1][2]), higher(near[2][1], near[2][2]));
    // In this order a sum that is not a number, as beside an infinity, gives the least.
    pl_store_stored(out, x, y, lower(most, higher(least, sum * (1 / total))));
}
