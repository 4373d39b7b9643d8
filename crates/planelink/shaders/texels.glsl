// Encodes and decodes texels, for the link's copies and for planelink.glsl.
//
// A format is the word of `Format::layout`: encoding | channels << 4 | flags << 8 | texel bytes << 16. Whoever includes
// this defines PL_ROUND_HALVES, as false if the values are halves already or the driver is known to round them.

const uint PL_AS_UNORM8 = 0, PL_AS_SRGB8 = 1, PL_AS_UNORM16 = 2, PL_AS_SNORM16 = 3, PL_AS_FLOAT16 = 4, PL_AS_FLOAT32 = 5,
           PL_AS_UINT32 = 6, PL_AS_RGB10A2 = 7, PL_AS_RG11B10 = 8, PL_AS_UNORM24 = 9;

uint pl_encoding_of(uint format) { return format & 15u; }
uint pl_channels_of(uint format) { return format >> 4 & 15u; }
bool pl_is_blue_first(uint format) { return (format & 256u) != 0; }
bool pl_is_curved(uint format) { return (format & 2048u) != 0; }
uint pl_bytes_of(uint format) { return format >> 16; }

// With all bits past the texel's size 0. An image of integers may clamp a number that is too large.
uvec4 pl_trimmed(uint format, uvec4 bits) {
    uint bytes = pl_bytes_of(format);
    return bits & uvec4(bytes < 4u ? ~(~0u << 8u * bytes) : ~0u, bytes > 4u ? ~0u : 0u, uvec2(bytes > 8u ? ~0u : 0u));
}

vec3 pl_to_srgb(vec3 c) { return mix(1.055 * pow(c, vec3(1.0 / 2.4)) - 0.055, c * 12.92, lessThanEqual(c, vec3(0.0031308))); }
vec3 pl_from_srgb(vec3 c) { return mix(pow((c + 0.055) / 1.055, vec3(2.4)), c / 12.92, lessThanEqual(c, vec3(0.04045))); }

// Five exponent bits and no sign.
uint pl_pack_unsigned_float(float value, uint mantissa) {
    uint infinity = 31u << mantissa;
    if (isnan(value)) return infinity | 1u;
    if (value < 1.0 / 16384.0) return uint(roundEven(max(value, 0.0) * float(16384u << mantissa)));
    if (isinf(value)) return infinity;
    uint rebiased = floatBitsToUint(value) - (112u << 23), dropped = 23u - mantissa;
    return min((rebiased + (1u << (dropped - 1u)) - 1u + (rebiased >> dropped & 1u)) >> dropped, infinity - 1u);
}

// value * (2^24 - 1) does not fit a float, but value * 2^24 is exact.
uint pl_pack_unorm24(float value) {
    precise float scaled = value * 16777216.0;
    precise float rest = scaled - floor(scaled) - value;
    return uint(int(floor(scaled)) + int(rest >= 0.5) - int(rest < -0.5));
}

vec4 pl_without_nan(vec4 value) { return mix(value, vec4(0), isnan(value)); }

// The nearest number that a half holds. Packing that gives the same bits however a driver rounds.
vec4 pl_nearest_halves(vec4 value) {
    if (!(PL_ROUND_HALVES)) return value;
    uvec4 bits = floatBitsToUint(value), size = bits & 0x7fffffffu;
    uvec4 rounded = size + 0xfffu + (size >> 13 & 1u) & ~0x1fffu;
    rounded = mix(rounded, uvec4(0x7f800000u), greaterThanEqual(rounded, uvec4(0x47800000u)));
    uvec4 tiny = floatBitsToUint(roundEven(uintBitsToFloat(size) * 16777216.0) / 16777216.0);
    rounded = mix(mix(rounded, tiny, lessThan(size, uvec4(0x38800000u))), size, greaterThan(size, uvec4(0x7f800000u)));
    return uintBitsToFloat(rounded | bits & 0x80000000u);
}

uint pl_pack_halves(vec2 pair) { return packHalf2x16(pl_nearest_halves(pair.xyxy).xy); }

uvec4 pl_encode(uint format, vec4 value) {
    if (pl_is_blue_first(format)) value = value.bgra;
    // The texture unit's decoding is not exact, so the stored byte is found again.
    if (pl_is_curved(format)) value.rgb = roundEven(pl_to_srgb(value.rgb) * 255.0) / 255.0;
    vec4 unit = clamp(pl_without_nan(value), 0.0, 1.0);
    switch (pl_encoding_of(format)) {
    case PL_AS_SRGB8:
        unit.rgb = pl_to_srgb(unit.rgb);
        return uvec4(packUnorm4x8(unit), 0, 0, 0);
    case PL_AS_UNORM8: return uvec4(packUnorm4x8(unit), 0, 0, 0);
    case PL_AS_UNORM16: return uvec4(packUnorm2x16(unit.xy), packUnorm2x16(unit.zw), 0, 0);
    case PL_AS_SNORM16: return uvec4(packSnorm2x16(pl_without_nan(value).xy), packSnorm2x16(pl_without_nan(value).zw), 0, 0);
    case PL_AS_FLOAT16: return uvec4(pl_pack_halves(value.xy), pl_pack_halves(value.zw), 0, 0);
    case PL_AS_UINT32: return uvec4(value.x >= 4294967296.0 ? 0xffffffffu : uint(roundEven(max(pl_without_nan(value).x, 0.0))), 0, 0, 0);
    case PL_AS_RGB10A2: {
        uvec4 fields = uvec4(roundEven(unit * vec4(1023, 1023, 1023, 3))) << uvec4(0, 10, 20, 30);
        return uvec4(fields.x | fields.y | fields.z | fields.w, 0, 0, 0);
    }
    case PL_AS_RG11B10:
        return uvec4(pl_pack_unsigned_float(value.x, 6) | pl_pack_unsigned_float(value.y, 6) << 11 | pl_pack_unsigned_float(value.z, 5) << 22, 0, 0, 0);
    case PL_AS_UNORM24: return uvec4(pl_pack_unorm24(unit.x), 0, 0, 0);
    default: return floatBitsToUint(value);
    }
}

vec4 pl_decode(uint format, uvec4 bits) {
    vec4 value;
    switch (pl_encoding_of(format)) {
    case PL_AS_SRGB8:
        value = unpackUnorm4x8(bits.x);
        value.rgb = pl_from_srgb(value.rgb);
        break;
    case PL_AS_UNORM8: value = unpackUnorm4x8(bits.x); break;
    case PL_AS_UNORM16: value = vec4(unpackUnorm2x16(bits.x), unpackUnorm2x16(bits.y)); break;
    case PL_AS_SNORM16: value = vec4(unpackSnorm2x16(bits.x), unpackSnorm2x16(bits.y)); break;
    case PL_AS_FLOAT16: value = vec4(unpackHalf2x16(bits.x), unpackHalf2x16(bits.y)); break;
    case PL_AS_UINT32: value = vec4(bits); break;
    case PL_AS_RGB10A2: value = vec4(bits.xxxx >> uvec4(0, 10, 20, 30) & 1023u) / vec4(1023, 1023, 1023, 3); break;
    case PL_AS_RG11B10:
        value = vec4(unpackHalf2x16((bits.x & 0x7ffu) << 4 | (bits.x >> 11 & 0x7ffu) << 20), unpackHalf2x16(bits.x >> 22 << 5));
        break;
    case PL_AS_UNORM24: {
        // code / (2^24 - 1), correctly rounded, which a division need not be.
        precise float scaled = float(bits.x & 0xffffffu) / 16777216.0;
        value = vec4(scaled == 0.0 ? 0.0 : uintBitsToFloat(floatBitsToUint(scaled) + 1u));
        break;
    }
    default: value = uintBitsToFloat(bits);
    }
    if (pl_is_blue_first(format)) value = value.bgra;
    if (pl_is_curved(format)) value.rgb = pl_from_srgb(value.rgb);
    return mix(vec4(0, 0, 0, 1), value, lessThan(uvec4(0, 1, 2, 3), uvec4(pl_channels_of(format))));
}
