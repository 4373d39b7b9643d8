// The fills and copies of a program that has shaders. The link compiles it with one of these names defined.
#version 460
#include "planelink.glsl"

#if defined(FILL_BYTES) || defined(COPY_BYTES)
// One thread has one word of the target. A storage block starts at an aligned address, so a range starts within it.
layout(local_size_x = 256) in;
layout(binding = 0) buffer To { uint to[]; };
#ifdef FILL_BYTES
layout(push_constant) uniform Range { uint first, count, pattern; };
uint word_at(int offset) { return pattern >> offset % 4 * 8 | (offset % 4 == 0 ? 0u : pattern << 32 - offset % 4 * 8); }
uint byte_at(uint offset) { return pattern >> offset % 4u * 8u & 0xffu; }
#else
layout(binding = 1) readonly buffer From { uint from[]; };
layout(push_constant) uniform Range { uint first, count, source; };
uint word_at(int offset) {
    uint at = source + uint(offset), shift = at % 4u * 8u;
    return shift == 0u ? from[at / 4u] : from[at / 4u] >> shift | from[at / 4u + 1u] << 32u - shift;
}
uint byte_at(uint offset) { return from[(source + offset) / 4u] >> (source + offset) % 4u * 8u & 0xffu; }
#endif

void main() {
    uint index = first / 4u + gl_GlobalInvocationID.x;
    int offset = int(index * 4u - first);
    if (offset >= int(count)) return;
    if (offset >= 0 && offset + 4 <= int(count)) {
        to[index] = word_at(offset);
        return;
    }
    uint word = to[index];
    for (int part = max(-offset, 0); part < min(int(count) - offset, 4); ++part)
        word = bitfieldInsert(word, byte_at(uint(offset + part)), part * 8, 8);
    to[index] = word;
}

#elif defined(STORE_WORDS)
layout(local_size_x = 32) in;
layout(binding = 0) writeonly buffer To { uint to[]; };
layout(binding = 1) uniform Words { uvec4 words[8]; };
layout(push_constant) uniform Range { uint first, count; };

void main() {
    uint index = gl_GlobalInvocationID.x;
    if (index < count) to[first / 4u + index] = words[index / 4u][index % 4u];
}

#else
layout(local_size_x = 16, local_size_y = 16) in;

#if defined(TO_SCRATCH) || defined(FROM_SCRATCH)
// The plane's rows, with no padding. TEXEL_BYTES is defined too.
layout(push_constant) uniform Range { uint first; };
#if TEXEL_BYTES == 16
#define WORD uvec4
#define READ PL_READ_QUAD
#define WRITE PL_WRITE_QUAD
#elif TEXEL_BYTES == 8
#define WORD uvec2
#define READ PL_READ_PAIR
#define WRITE PL_WRITE_PAIR
#elif TEXEL_BYTES == 4
#define WORD uint
#define READ PL_READ_PIECES
#define WRITE PL_WRITE_WORDS
#else
#define WORD uint
#define READ PL_READ_PIECES
#define WRITE PL_WRITE_PIECES
#endif
layout(binding = 0) buffer Dense { WORD dense[]; };
uvec4 rows;
READ(read_dense, dense, rows, uint(TEXEL_BYTES), 1u)
WRITE(write_dense, dense, rows, uint(TEXEL_BYTES), 1u)
#elif defined(FILL_TEXELS)
layout(push_constant) uniform Colour { uvec4 texel; };
#endif

void main() {
    int x = pl_thread_x(), y = pl_thread_y();
    pl_source from = pl_input(0);
    pl_target to = pl_output(0);
#if defined(FILL_TEXELS)
    pl_store_bits(to, x, y, texel);
#elif defined(COPY_TEXELS)
    if (from.format == to.format) pl_store_bits(to, x, y, pl_load_bits(from, x, y));
    else pl_store(to, x, y, pl_load(from, x, y));
#elif defined(TO_SCRATCH)
    rows = uvec4(first, from.width * TEXEL_BYTES, 0, 0);
    if (pl_contains(from, x, y)) write_dense(ivec2(x, y), pl_load_bits(from, x, y));
#else
    rows = uvec4(first, to.width * TEXEL_BYTES, 0, 0);
    if (pl_contains(to, x, y)) pl_store_bits(to, x, y, read_dense(ivec2(x, y)));
#endif
}
#endif
