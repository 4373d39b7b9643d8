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

layout(local_size_x = 16, local_size_y = 16) in;

// A layout is encoding | channels << 4 | flags << 8 | texel bytes << 16. `End` in copy.rs describes the flags.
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

const uint UNORM8 = 0, SRGB8 = 1, UNORM16 = 2, SNORM16 = 3, FLOAT16 = 4, FLOAT32 = 5, UINT32 = 6, RGB10A2 = 7, RG11B10 = 8,
           UNORM24 = 9;

uint encodingOf(uint format) { return format & 15u; }
uint channelsOf(uint format) { return format >> 4 & 15u; }
bool isBlueFirst(uint format) { return (format & 256u) != 0; }
bool isPlanar(uint format) { return (format & 512u) != 0; }
bool isClamped(uint format) { return (format & 1024u) != 0; }
bool isCurved(uint format) { return (format & 2048u) != 0; }
bool isUnaligned(uint format) { return (format & 4096u) != 0; }
bool lacksAlpha(uint format) { return (format & 8192u) != 0; }
uint bytesOf(uint format) { return format >> 16; }
bool isSameFormat() { return (FROM | 0xfe00u) == (TO | 0xfe00u); }

vec3 toSrgb(vec3 c) { return mix(1.055 * pow(c, vec3(1.0 / 2.4)) - 0.055, c * 12.92, lessThanEqual(c, vec3(0.0031308))); }
vec3 fromSrgb(vec3 c) { return mix(pow((c + 0.055) / 1.055, vec3(2.4)), c / 12.92, lessThanEqual(c, vec3(0.04045))); }

// Five exponent bits and no sign.
uint packUnsignedFloat(float value, uint mantissa) {
    uint infinity = 31u << mantissa;
    if (isnan(value)) return infinity | 1u;
    if (value < 1.0 / 16384.0) return uint(roundEven(max(value, 0.0) * float(16384u << mantissa)));
    if (isinf(value)) return infinity;
    uint rebiased = floatBitsToUint(value) - (112u << 23), dropped = 23u - mantissa;
    return min((rebiased + (1u << (dropped - 1u)) - 1u + (rebiased >> dropped & 1u)) >> dropped, infinity - 1u);
}

// value * (2^24 - 1) does not fit a float, but value * 2^24 is exact.
uint packUnorm24(float value) {
    precise float scaled = value * 16777216.0;
    precise float rest = scaled - floor(scaled) - value;
    return uint(int(floor(scaled)) + int(rest >= 0.5) - int(rest < -0.5));
}

vec4 withoutNan(vec4 value) { return mix(value, vec4(0), isnan(value)); }

uvec4 encode(uint format, vec4 value) {
    if (isBlueFirst(format)) value = value.bgra;
    // The texture unit's decoding is not exact, so the stored byte is found again.
    if (isCurved(format)) value.rgb = roundEven(toSrgb(value.rgb) * 255.0) / 255.0;
    vec4 unit = clamp(withoutNan(value), 0.0, 1.0);
    switch (encodingOf(format)) {
    case SRGB8:
        unit.rgb = toSrgb(unit.rgb);
        return uvec4(packUnorm4x8(unit), 0, 0, 0);
    case UNORM8: return uvec4(packUnorm4x8(unit), 0, 0, 0);
    case UNORM16: return uvec4(packUnorm2x16(unit.xy), packUnorm2x16(unit.zw), 0, 0);
    case SNORM16: return uvec4(packSnorm2x16(withoutNan(value).xy), packSnorm2x16(withoutNan(value).zw), 0, 0);
    case FLOAT16: return uvec4(packHalf2x16(value.xy), packHalf2x16(value.zw), 0, 0);
    case UINT32: return uvec4(value.x >= 4294967296.0 ? 0xffffffffu : uint(roundEven(max(withoutNan(value).x, 0.0))), 0, 0, 0);
    case RGB10A2: {
        uvec4 fields = uvec4(roundEven(unit * vec4(1023, 1023, 1023, 3))) << uvec4(0, 10, 20, 30);
        return uvec4(fields.x | fields.y | fields.z | fields.w, 0, 0, 0);
    }
    case RG11B10:
        return uvec4(packUnsignedFloat(value.x, 6) | packUnsignedFloat(value.y, 6) << 11 | packUnsignedFloat(value.z, 5) << 22, 0, 0, 0);
    case UNORM24: return uvec4(packUnorm24(unit.x), 0, 0, 0);
    default: return floatBitsToUint(value);
    }
}

vec4 decode(uint format, uvec4 bits) {
    vec4 value;
    switch (encodingOf(format)) {
    case SRGB8:
        value = unpackUnorm4x8(bits.x);
        value.rgb = fromSrgb(value.rgb);
        break;
    case UNORM8: value = unpackUnorm4x8(bits.x); break;
    case UNORM16: value = vec4(unpackUnorm2x16(bits.x), unpackUnorm2x16(bits.y)); break;
    case SNORM16: value = vec4(unpackSnorm2x16(bits.x), unpackSnorm2x16(bits.y)); break;
    case FLOAT16: value = vec4(unpackHalf2x16(bits.x), unpackHalf2x16(bits.y)); break;
    case UINT32: value = vec4(bits); break;
    case RGB10A2: value = vec4(bits.xxxx >> uvec4(0, 10, 20, 30) & 1023u) / vec4(1023, 1023, 1023, 3); break;
    case RG11B10:
        value = vec4(unpackHalf2x16((bits.x & 0x7ffu) << 4 | (bits.x >> 11 & 0x7ffu) << 20), unpackHalf2x16(bits.x >> 22 << 5));
        break;
    case UNORM24: {
        // code / (2^24 - 1), correctly rounded, which a division need not be.
        precise float scaled = float(bits.x & 0xffffffu) / 16777216.0;
        value = vec4(scaled == 0.0 ? 0.0 : uintBitsToFloat(floatBitsToUint(scaled) + 1u));
        break;
    }
    default: value = uintBitsToFloat(bits);
    }
    if (isBlueFirst(format)) value = value.bgra;
    if (isCurved(format)) value.rgb = fromSrgb(value.rgb);
    return mix(vec4(0, 0, 0, 1), value, lessThan(uvec4(0, 1, 2, 3), uvec4(channelsOf(format))));
}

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
uint pieceBits(uint format) { return 8u * bytesOf(format) / (isPlanar(format) ? channelsOf(format) : 1u); }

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
    [[unroll]] for (uint first = 0; first < 8u * bytesOf(FROM); first += bits) {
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
    return decode(FROM, readLinear(at));
#endif
}

// Clamps a float to 0 to 1 by its bits, so that a denormal survives. NaN becomes 0.
uint clampedBits(uint bits) { return bits > 0x7f800000u ? 0u : min(bits, 0x3f800000u); }

#ifdef BITS
uvec4 bitsOf(uvec4 texel) {
    uvec4 bits = isSameFormat() ? texel : encode(TO, decode(FROM, texel));
    if (isClamped(TO)) bits.x = clampedBits(bits.x);
    return bits;
}
#else
uvec4 bitsOf(vec4 texel) { return encode(TO, texel); }
#endif

void write(uvec2 at, Texel texels[4]) {
#if defined(WRITE_STORAGE) && defined(BITS)
    imageStore(image, origin + ivec2(at), bitsOf(texels[0]));
#elif defined(WRITE_STORAGE)
    imageStore(image, origin + ivec2(at), texels[0]);
#else
    uint bits = pieceBits(TO);
    uvec2 address = addressOf(to, toPitch, at.y, at.x * (bits / 8u));
    if (bits == 128) { Quads(address).at = bitsOf(texels[0]); return; }
    if (bits == 64) { Pairs(address).at = bitsOf(texels[0]).xy; return; }
    [[unroll]] for (uint first = 0; first < 8u * bytesOf(TO); first += bits) {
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
