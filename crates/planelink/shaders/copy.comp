// Moves a rectangle between an image and a linear buffer, or between two buffers, converting it on the way.
// The storage variants name a placeholder image format, which the library replaces in the SPIR-V.
// variant read_sampled: -DREAD_SAMPLED
// variant read_sampled_bits: -DREAD_SAMPLED -DBITS
// variant read_storage: -DREAD_STORAGE
// variant read_storage_bits: -DREAD_STORAGE -DBITS
// variant write_storage: -DWRITE_STORAGE
// variant write_storage_bits: -DWRITE_STORAGE -DBITS
// variant buffers: -DBITS
#version 460
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_buffer_reference_uvec2 : require
#extension GL_EXT_samplerless_texture_functions : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_GOOGLE_include_directive : require

layout(local_size_x = 16, local_size_y = 16) in;

// Formats as texels.glsl takes them. `End` in copy.rs describes the flags.
layout(constant_id = 0) const uint FROM = 0;
layout(constant_id = 1) const uint TO = 0;
// A thread takes enough texels of a row to write whole words, and several rows to keep the memory busy.
layout(constant_id = 2) const uint TEXELS = 1;
const uint ROWS = 4;

struct Linear { uvec2 address; uvec2 channelStride; };
layout(push_constant) uniform Job {
    Linear from; Linear to; ivec2 origin; uvec2 size; uint fromPitch; uint toPitch; uvec2 alpha; uvec2 alphaSize;
};

#ifdef BITS
#define Texel uvec4
#define SAMPLED utexture2D
#define STORAGE(access) layout(binding = 0, rg32ui) uniform access uimage2D
#else
#define Texel vec4
#define SAMPLED texture2D
#define STORAGE(access) layout(binding = 0, rg16f) uniform access image2D
#endif

#if defined(READ_SAMPLED)
layout(binding = 0) uniform SAMPLED image;
#elif defined(READ_STORAGE)
STORAGE(readonly) image;
#elif defined(WRITE_STORAGE)
STORAGE(writeonly) image;
#endif

bool isSameFormat() { return (FROM | 0xfe00u) == (TO | 0xfe00u); }
#define PL_ROUND_HALVES !isSameFormat()
#include "texels.glsl"

bool isPlanar(uint format) { return (format & 512u) != 0; }
bool isClamped(uint format) { return (format & 1024u) != 0; }
bool isUnaligned(uint format) { return (format & 4096u) != 0; }
bool lacksAlpha(uint format) { return (format & 8192u) != 0; }

layout(buffer_reference, buffer_reference_align = 4) buffer Words { uint at; };
layout(buffer_reference, buffer_reference_align = 8) buffer Pairs { uvec2 at; };
layout(buffer_reference, buffer_reference_align = 16) buffer Quads { uvec4 at; };

uvec2 add(uvec2 a, uvec2 b) {
    uint carry;
    uint low = uaddCarry(a.x, b.x, carry);
    return uvec2(low, a.y + b.y + carry);
}

uvec2 addressOf(Linear linear, uint pitch, uint row, uint column) {
    uvec2 offset;
    umulExtended(row, pitch, offset.y, offset.x);
    return add(add(linear.address, offset), uvec2(column, 0));
}

// The bits of one texel, or of one channel of a planar texel.
uint pieceBits(uint format) { return 8u * pl_bytes_of(format) / (isPlanar(format) ? pl_channels_of(format) : 1u); }

// A piece of at most a word, which need not start one.
uint readPiece(uvec2 address, uint bits) {
    uint word = Words(uvec2(address.x & ~3u, address.y)).at;
    return bits == 32 ? word : bitfieldExtract(word, int(address.x % 4u * 8u), int(bits));
}

float alphaTexel(ivec2 at) {
    uvec2 inside = uvec2(clamp(at, ivec2(0), ivec2(alphaSize) - 1));
    uint bits = pieceBits(FROM), bytes = bits / 8u;
    uint piece = readPiece(addressOf(Linear(alpha, uvec2(0)), alphaSize.x * bytes, inside.y, inside.x * bytes), bits);
    return bits == 32 ? uintBitsToFloat(piece) : unpackHalf2x16(piece).x;
}

// Bilinear, in a form that keeps a constant alpha exact.
float alphaAt(uvec2 at) {
    if (alphaSize.x == 0) return 1.0;
    if (alphaSize == size) return alphaTexel(ivec2(at));
    vec2 place = (vec2(at) + 0.5) * (vec2(alphaSize) / vec2(size)) - 0.5, part = fract(place);
    ivec2 first = ivec2(floor(place));
    vec2 left = vec2(alphaTexel(first), alphaTexel(first + ivec2(0, 1)));
    vec2 rows = left + (vec2(alphaTexel(first + ivec2(1, 0)), alphaTexel(first + 1)) - left) * part.x;
    return rows.x + (rows.y - rows.x) * part.y;
}

uvec4 readLinear(uvec2 at) {
    uint bits = pieceBits(FROM);
    uvec2 address = addressOf(from, fromPitch, at.y, at.x * (bits / 8u));
    if (bits == 128) return Quads(address).at;
    if (bits == 64) return uvec4(Pairs(address).at, 0, 0);
    uvec4 texel = uvec4(0);
    [[unroll]] for (uint first = 0; first < 8u * pl_bytes_of(FROM); first += bits) {
        uint piece;
        if (!lacksAlpha(FROM) || first != 3u * bits) piece = readPiece(address, bits);
        else piece = bits == 32 ? floatBitsToUint(alphaAt(at)) : packHalf2x16(vec2(alphaAt(at), 0));
        texel[first / 32u] |= piece << first % 32u;
        address = add(address, from.channelStride);
    }
    return texel;
}

Texel read(uvec2 at) {
#if defined(READ_SAMPLED)
    return texelFetch(image, origin + ivec2(at), 0);
#elif defined(READ_STORAGE)
    return imageLoad(image, origin + ivec2(at));
#elif defined(BITS)
    return readLinear(at);
#else
    return pl_decode(FROM, readLinear(at));
#endif
}

// Clamps a float to 0 to 1 by its bits, so that a denormal survives. NaN becomes 0.
uint clampedBits(uint bits) { return bits > 0x7f800000u ? 0u : min(bits, 0x3f800000u); }

#ifdef BITS
uvec4 bitsOf(uvec4 texel) {
    uvec4 bits = isSameFormat() ? texel : pl_encode(TO, pl_decode(FROM, texel));
    if (isClamped(TO)) bits.x = clampedBits(bits.x);
    return bits;
}
#else
uvec4 bitsOf(vec4 texel) { return pl_encode(TO, texel); }
#endif

void write(uvec2 at, Texel texels[4]) {
#if defined(WRITE_STORAGE) && defined(BITS)
    imageStore(image, origin + ivec2(at), pl_trimmed(TO, bitsOf(texels[0])));
#elif defined(WRITE_STORAGE)
    imageStore(image, origin + ivec2(at), texels[0]);
#else
    uint bits = pieceBits(TO);
    uvec2 address = addressOf(to, toPitch, at.y, at.x * (bits / 8u));
    if (bits == 128) { Quads(address).at = bitsOf(texels[0]); return; }
    if (bits == 64) { Pairs(address).at = bitsOf(texels[0]).xy; return; }
    [[unroll]] for (uint first = 0; first < 8u * pl_bytes_of(TO); first += bits) {
        uint word = 0;
        [[unroll]] for (uint texel = 0; texel < TEXELS; ++texel)
            word |= (bitsOf(texels[texel])[first / 32u] >> first % 32u & 0xffffffffu >> (32u - bits)) << texel * bits;
        if (isUnaligned(TO)) {
            // Another thread has the other half of the word.
            Words whole = Words(uvec2(address.x & ~3u, address.y));
            uint shift = address.x % 4u * 8u;
            atomicAnd(whole.at, ~(0xffffu << shift));
            atomicOr(whole.at, word << shift);
        } else {
            Words(address).at = word;
        }
        address = add(address, to.channelStride);
    }
#endif
}

void main() {
    // The last rows go first: the pass before has left those in the cache, and the pass after starts with the first.
    uint band = gl_NumWorkGroups.y - 1u - gl_WorkGroupID.y;
    uvec2 first = uvec2(gl_GlobalInvocationID.x * TEXELS, band * gl_WorkGroupSize.y * ROWS + gl_LocalInvocationID.y);
    if (first.x >= size.x) return;
    // All reads come before all writes, so that they are in flight together.
    Texel texels[ROWS][4];
    [[unroll]] for (uint row = 0; row < ROWS; ++row)
        [[unroll]] for (uint texel = 0; texel < TEXELS; ++texel)
            texels[row][texel] = read(min(first + uvec2(texel, gl_WorkGroupSize.y * row), size - 1u));
    [[unroll]] for (uint row = 0; row < ROWS; ++row)
        if (first.y + gl_WorkGroupSize.y * row < size.y) write(first + uvec2(0, gl_WorkGroupSize.y * row), texels[row]);
}
