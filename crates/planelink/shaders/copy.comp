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

// A layout is encoding | channels << 4 | blue first << 8 | planar << 9 | clamped << 10 | texel bytes << 12.
layout(constant_id = 0) const uint FROM = 0;
layout(constant_id = 1) const uint TO = 0;
// A thread takes enough texels of a row to write whole words, and several rows to keep the memory busy.
layout(constant_id = 2) const uint TEXELS = 1;
const uint ROWS = 4;

struct Linear { uvec2 address; uvec2 channelStride; };
layout(push_constant) uniform Job { Linear from; Linear to; ivec2 origin; uvec2 size; uint fromPitch; uint toPitch; };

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
uint bytesOf(uint format) { return format >> 12; }
bool isSameFormat() { return (FROM | 1536u) == (TO | 1536u); }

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
    vec4 unit = clamp(withoutNan(value), 0.0, 1.0);
    switch (encodingOf(format)) {
    case SRGB8:
        unit.rgb = mix(1.055 * pow(unit.rgb, vec3(1.0 / 2.4)) - 0.055, unit.rgb * 12.92, lessThanEqual(unit.rgb, vec3(0.0031308)));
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
        value.rgb = mix(pow((value.rgb + 0.055) / 1.055, vec3(2.4)), value.rgb / 12.92, lessThanEqual(value.rgb, vec3(0.04045)));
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

uvec4 readLinear(uvec2 at) {
    uint bits = pieceBits(FROM), column = at.x * (bits / 8u);
    uvec2 address = addressOf(from, fromPitch, at.y, column & ~3u);
    if (bits == 128) return Quads(address).at;
    if (bits == 64) return uvec4(Pairs(address).at, 0, 0);
    uvec4 texel = uvec4(0);
    [[unroll]] for (uint first = 0; first < 8u * bytesOf(FROM); first += bits) {
        uint word = Words(address).at;
        texel[first / 32u] |= (bits == 32 ? word : bitfieldExtract(word, int(column % 4u * 8u), int(bits))) << first % 32u;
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
        Words(address).at = word;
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
