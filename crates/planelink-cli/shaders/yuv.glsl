// Turns a frame's planes of luma and chroma into RGB, or with PACK back. src/run/conversion.rs defines the capitals.
//
// The frame's bytes lie in a texture of words, row after row. Halving the chroma undoes doubling it exactly, so a frame
// that no effect has changed comes back as it was. Both pairs of filters are those of wavelets: the 5/3 where a sample
// lies on a pixel, and the 2/6 where it lies between two.
#version 460
#include "planelink.glsl"

layout(push_constant) uniform Frame { ivec2 size; };

const int EACH_WORD = BITS > 8 ? 2 : 4, SAMPLE_BITS = 32 / EACH_WORD;
const ivec2 HALVED = ivec2(HALVED_ACROSS, HALVED_DOWN);
const bvec2 COSITED = bvec2(COSITED_ACROSS, COSITED_DOWN);
const vec3 SHARES = vec3(RED_SHARE, 1.0 - RED_SHARE - BLUE_SHARE, BLUE_SHARE);
// The codes of black or of no colour, and the distances from there to 1: of luma, of chroma twice, and of alpha.
const float MOST = float((1 << BITS) - 1), STEP = float(1 << (BITS - 8));
const vec4 ZERO = vec4(FULL ? 0.0 : 16.0, 128.0, 128.0, 0.0) * STEP;
const vec4 SPAN = FULL ? vec4(MOST) : vec4(vec3(219.0, 224.0, 224.0) * STEP, MOST);

ivec2 chroma_size = (size + HALVED) >> HALVED;
int luma_samples = size.x * size.y, chroma_samples = chroma_size.x * chroma_size.y;

#ifndef PACK
layout(local_size_x = 16, local_size_y = 8) in;

float code_at(int place) {
    int word = place / EACH_WORD;
    return float(bitfieldExtract(pl_load_bits(pl_input(0), word % ROW_WORDS, word / ROW_WORDS).x, place % EACH_WORD * SAMPLE_BITS, SAMPLE_BITS));
}

// Those of the chroma sample before a pixel's own, of that, and of the one after.
vec3 weights(int axis, int place) {
    if (HALVED[axis] == 0 || !COSITED[axis] && (place | 1) >= size[axis]) return vec3(0, 1, 0);
    if (COSITED[axis]) return place % 2 == 0 ? vec3(0, 1, 0) : vec3(0, 0.5, 0.5);
    return place % 2 == 0 ? vec3(0.125, 1, -0.125) : vec3(-0.125, 1, 0.125);
}

void main() {
    ivec2 at = ivec2(gl_GlobalInvocationID.xy);
    if (any(greaterThanEqual(at, size))) return;
    vec3 across = weights(0, at.x), down = weights(1, at.y);
    vec4 codes = vec4(code_at(at.y * size.x + at.x), 0, 0, MOST);
    for (int y = COSITED.y ? 0 : -HALVED.y; y <= HALVED.y; ++y)
        for (int x = COSITED.x ? 0 : -HALVED.x; x <= HALVED.x; ++x) {
            ivec2 from = clamp((at >> HALVED) + ivec2(x, y), ivec2(0), chroma_size - 1);
            int place = luma_samples + from.y * chroma_size.x + from.x;
            codes.yz += across[x + 1] * down[y + 1] * vec2(code_at(place), code_at(place + chroma_samples));
        }
    if (ALPHA) codes.a = code_at(luma_samples + 2 * chroma_samples + at.y * size.x + at.x);
    vec4 yuv = (codes - ZERO) / SPAN;
    vec2 apart = yuv.yz * (2.0 - 2.0 * SHARES.br);
    pl_store_stored(pl_output(0), at.x, at.y, vec4(yuv.x + vec3(apart.y, -dot(apart, SHARES.br) / SHARES.g, apart.x), yuv.a));
}
#else
layout(local_size_x = 128) in;

// A frame that is coded at an even size repeats its last row or column.
vec4 texel_at(ivec2 at) { return pl_load_stored(pl_input(0), at.x, at.y); }

// That of the pixel this far from a chroma sample's first.
float weight(int axis, int apart) {
    return HALVED[axis] == 0 ? 1.0 : !COSITED[axis] ? 0.5 : apart == 0 ? 0.75 : abs(apart) == 1 ? 0.25 : -0.125;
}

vec2 chroma_at(ivec2 at) {
    const ivec2 FIRST = -2 * HALVED * ivec2(COSITED), LAST = HALVED * (1 + ivec2(COSITED));
    vec3 sum = vec3(0);
    for (int y = FIRST.y; y <= LAST.y; ++y)
        for (int x = FIRST.x; x <= LAST.x; ++x) {
            ivec2 from = (at << HALVED) + ivec2(x, y), mirrored = min(abs(from), 2 * (size - 1) - abs(from));
            sum += weight(0, x) * weight(1, y) * texel_at(mix(from, mirrored, COSITED)).rgb;
        }
    return (sum.br - dot(sum, SHARES)) / (2.0 - 2.0 * SHARES.br);
}

void main() {
    int first = (pl_thread_y() * ROW_WORDS + pl_thread_x()) * EACH_WORD;
    uint word = 0;
    for (int place = first; place < first + EACH_WORD; ++place) {
        int chroma = place - luma_samples, alpha = chroma - 2 * chroma_samples;
        float code = 0.0;
        if (chroma < 0) {
            code = ZERO.x + SPAN.x * dot(texel_at(ivec2(place % size.x, place / size.x)).rgb, SHARES);
        } else if (alpha < 0) {
            int own = chroma % chroma_samples;
            vec2 both = chroma_at(ivec2(own % chroma_size.x, own / chroma_size.x));
            code = ZERO.y + SPAN.y * (chroma < chroma_samples ? both.x : both.y);
        } else if (ALPHA) {
            code = MOST * texel_at(ivec2(alpha % size.x, alpha / size.x)).a;
        }
        word |= uint(isnan(code) ? 0.0 : clamp(code + 0.5, 0.0, MOST)) << (place - first) * SAMPLE_BITS;
    }
    pl_store_bits(pl_output(0), pl_thread_x(), pl_thread_y(), uvec4(word));
}
#endif
