// Reads and writes planelink's planes from a compute shader, whatever their format and memory.
// SPDX-License-Identifier: MIT OR Apache-2.0
//
// The functions are those of planelink_kernel.h. Coordinates count from the used rectangle's corner. Loads outside it
// are clamped, and stores are dropped. It takes descriptor set 1, and all names that start with `pl_` or `PL_`.
#ifndef PLANELINK_GLSL
#define PLANELINK_GLSL
#extension GL_EXT_samplerless_texture_functions : require

// A plane that is read, and one that is written. `format` is a constant such as PL_RGBA16_FLOAT.
struct pl_source { int index, format, width, height; };
struct pl_target { int index, format, width, height; };
#define PL_NO_PLANE(type) type(-1, 0, 0, 0)

struct pl_parameters { ivec2 origin, size; uvec4 linear; };

// Each of these defines a function that reads or writes a texel in a buffer. A planar texel is in several pieces.
#define PL_BYTE(linear, bytes) (linear.x + uint(at.y) * linear.y + uint(at.x) * bytes)
#define PL_READ_QUAD(name, memory, linear, bytes, pieces) \
    uvec4 name(ivec2 at) { return memory[PL_BYTE(linear, 16u) / 16u]; }
#define PL_READ_PAIR(name, memory, linear, bytes, pieces) \
    uvec4 name(ivec2 at) { return uvec4(memory[PL_BYTE(linear, 8u) / 8u], 0, 0); }
#define PL_READ_PIECES(name, memory, linear, bytes, pieces)                                         \
    uvec4 name(ivec2 at) {                                                                          \
        uvec4 texel = uvec4(0);                                                                     \
        for (uint piece = 0; piece < pieces; ++piece) {                                             \
            uint from = PL_BYTE(linear, bytes) + piece * linear.z, to = piece * bytes;              \
            uint word = bytes == 4u ? memory[from / 4u] : memory[from / 4u] >> from % 4u * 8u;      \
            texel[to / 4u] |= (word & ~0u >> (32u - 8u * bytes)) << to % 4u * 8u;                   \
        }                                                                                           \
        return texel;                                                                               \
    }
#define PL_WRITE_QUAD(name, memory, linear, bytes, pieces) \
    void name(ivec2 at, uvec4 texel) { memory[PL_BYTE(linear, 16u) / 16u] = texel; }
#define PL_WRITE_PAIR(name, memory, linear, bytes, pieces) \
    void name(ivec2 at, uvec4 texel) { memory[PL_BYTE(linear, 8u) / 8u] = texel.xy; }
#define PL_WRITE_WORDS(name, memory, linear, bytes, pieces)                                         \
    void name(ivec2 at, uvec4 texel) {                                                              \
        for (uint piece = 0; piece < pieces; ++piece)                                               \
            memory[(PL_BYTE(linear, 4u) + piece * linear.z) / 4u] = texel[piece];                   \
    }
// Other threads have the rest of each word.
#define PL_WRITE_PIECES(name, memory, linear, bytes, pieces)                                        \
    void name(ivec2 at, uvec4 texel) {                                                              \
        for (uint piece = 0, mask = ~0u >> (32u - 8u * bytes); piece < pieces; ++piece) {           \
            uint to = PL_BYTE(linear, bytes) + piece * linear.z, from = piece * bytes;              \
            atomicAnd(memory[to / 4u], ~(mask << to % 4u * 8u));                                    \
            atomicOr(memory[to / 4u], (texel[from / 4u] >> from % 4u * 8u & mask) << to % 4u * 8u); \
        }                                                                                           \
    }

vec4 pl_with_curve(vec4 value);
vec4 pl_without_curve(vec4 stored);
vec4 pl_storable(uint format, vec4 value);

// The link writes the code for each plane here.

// The texture unit's decoding of sRGB is not exact, so the stored byte is found again.
vec4 pl_with_curve(vec4 value) { return vec4(roundEven(pl_to_srgb(value.rgb) * 255.0) / 255.0, value.a); }
vec4 pl_without_curve(vec4 stored) { return vec4(pl_from_srgb(clamp(stored.rgb, 0.0, 1.0)), stored.a); }

// Vulkan lets an image round a value either way, and some round toward zero.
vec4 pl_storable(uint format, vec4 value) {
    uint encoding = pl_encoding_of(format);
    if (encoding == PL_AS_RG11B10) return pl_decode(format, pl_encode(format, value));
    if (encoding == PL_AS_FLOAT16) return vec4(unpackHalf2x16(pl_pack_halves(value.xy)), unpackHalf2x16(pl_pack_halves(value.zw)));
    return value;
}

// The thread's place in the whole dispatch.
int pl_thread_x() { return int(gl_GlobalInvocationID.x); }
int pl_thread_y() { return int(gl_GlobalInvocationID.y); }

bool pl_contains(pl_source plane, int x, int y) { return uint(x) < uint(plane.width) && uint(y) < uint(plane.height); }
bool pl_contains(pl_target plane, int x, int y) { return uint(x) < uint(plane.width) && uint(y) < uint(plane.height); }

ivec2 pl_clamped(pl_source plane, int x, int y) { return max(min(ivec2(x, y), ivec2(plane.width, plane.height) - 1), 0); }

// The raw texel, little-endian from the first word. Unless the plane is exact, a NaN or a denormal may have changed.
uvec4 pl_load_bits(pl_source plane, int x, int y) { return pl_read_bits(plane.index, pl_clamped(plane, x, y)); }
// As pl_load, but without the sRGB curve.
vec4 pl_load_stored(pl_source plane, int x, int y) { return pl_read_stored(plane.index, pl_clamped(plane, x, y)); }
// RGBA with sRGB decoded, BGRA reordered, missing channels 0, 0, 1, and R32 uint as its number.
vec4 pl_load(pl_source plane, int x, int y) { return pl_read_value(plane.index, pl_clamped(plane, x, y)); }

void pl_store_bits(pl_target plane, int x, int y, uvec4 texel) {
    if (pl_contains(plane, x, y)) pl_write_bits(plane.index, ivec2(x, y), texel);
}
// As pl_store, but without the sRGB curve.
void pl_store_stored(pl_target plane, int x, int y, vec4 value) {
    if (pl_contains(plane, x, y)) pl_write_stored(plane.index, ivec2(x, y), value);
}
// Rounds to nearest, and for a normalised format clamps, with NaN as 0.
void pl_store(pl_target plane, int x, int y, vec4 value) {
    if (pl_contains(plane, x, y)) pl_write_value(plane.index, ivec2(x, y), value);
}

// A bilinear sample of pl_load's values, where u and v run from 0 to 1 across the used rectangle. It is made of four
// loads, because hardware filters with 8-bit weights and would differ from route to route.
vec4 pl_sample(pl_source plane, float u, float v) {
    vec2 size = vec2(plane.width, plane.height), at = vec2(u, v) * size - 0.5;
    at = clamp(mix(at, vec2(0), isnan(at)), vec2(0), size - 1.0);
    vec2 part = fract(at);
    // A neighbour with no weight is not read, so that an infinity or a NaN there stays there.
    ivec2 first = ivec2(at), next = first + ivec2(greaterThan(part, vec2(0)));
    vec4 top = pl_load(plane, first.x, first.y), bottom = pl_load(plane, first.x, next.y);
    vec4 top_right = pl_load(plane, next.x, first.y), corner = pl_load(plane, next.x, next.y);
    if (part.x > 0.0) top = top * (1.0 - part.x) + top_right * part.x, bottom = bottom * (1.0 - part.x) + corner * part.x;
    return part.y > 0.0 ? top * (1.0 - part.y) + bottom * part.y : top;
}

#endif
