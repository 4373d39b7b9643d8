// Converts texels from one buffer to another, as `Format::decode` and `Format::encode` do. A thread makes one word.
//
// The compiler is given, for FROM_ and TO_: ENCODING, CHANNELS, BYTES (of a texel), BLUE_FIRST and PLANAR.
// With SAME_FORMAT the channels only move, and keep their bits.

#define SRGB8 1
#define SNORM16 3
#define FLOAT16 4
#define FLOAT32 5
#define UINT32 6
#define RGB10A2 7
#define RG11B10 8
#define UNORM24 9

ByteAddressBuffer source : register(t0);
RWByteAddressBuffer target : register(u0);

cbuffer Layout : register(b0) {
    uint width;
    uint height;
    uint from_pitch;
    uint from_channel_stride;
    uint to_pitch;
    uint to_channel_stride;
};

// The first bit and the width of the field at `place` in a texel.
uint2 field(uint encoding, uint channels, uint bytes, uint place) {
    if (encoding == RGB10A2) return uint2(10 * place, place == 3 ? 2 : 10);
    if (encoding == RG11B10) return uint2(11 * place, place == 2 ? 10 : 11);
    if (encoding == UNORM24) return uint2(0, 24);
    return uint2(place, 1) * (bytes * 8 / channels);
}

// From a channel to its place in a texel, or back.
uint swizzle(uint blue_first, uint index) {
    return blue_first != 0 && (index & 1) == 0 ? 2 - index : index;
}

uint largest(uint bits) {
    return 0xffffffffu >> (32 - bits);
}

// Rounds a positive float's bits to nearest even, as a float with five exponent bits. It may overflow into infinity.
uint small_float(uint bits, uint mantissa) {
    if (bits < 0x38800000u) return (uint)round(asfloat(bits) * (float)(16384u << mantissa));
    uint rebiased = bits - 0x38000000u;
    uint dropped = 23 - mantissa;
    return (rebiased + (1u << (dropped - 1)) - 1 + ((rebiased >> dropped) & 1)) >> dropped;
}

float decode(uint code, uint bits, uint channel) {
#if FROM_ENCODING == SNORM16
    return max((float)(asint(code << 16) >> 16) / 32767.0, -1.0);
#elif FROM_ENCODING == FLOAT16
    return f16tof32(code);
#elif FROM_ENCODING == FLOAT32
    return asfloat(code);
#elif FROM_ENCODING == UINT32
    return (float)code;
#elif FROM_ENCODING == RG11B10
    return f16tof32(code << (15 - bits));
#else
    float value = (float)code / (float)largest(bits);
    if (FROM_ENCODING != SRGB8 || channel == 3) return value;
    return value <= 0.04045 ? value / 12.92 : pow(abs((value + 0.055) / 1.055), 2.4);
#endif
}

uint encode(float value, uint bits, uint channel) {
    uint magnitude = asuint(value) & 0x7fffffffu;
    bool nan = magnitude > 0x7f800000u;
#if TO_ENCODING == SNORM16
    return nan ? 0u : asuint((int)round(clamp(value, -1.0, 1.0) * 32767.0)) & 0xffffu;
#elif TO_ENCODING == FLOAT16
    // The built-in conversion rounds towards zero.
    return ((asuint(value) >> 16) & 0x8000u) | (nan ? 0x7e00u : min(small_float(magnitude, 10), 0x7c00u));
#elif TO_ENCODING == FLOAT32
    return asuint(value);
#elif TO_ENCODING == UINT32
    if (nan || value <= 0.0) return 0u;
    return value >= 4294967296.0 ? 0xffffffffu : (uint)round(value);
#elif TO_ENCODING == RG11B10
    uint infinity = 31u << (bits - 5);
    if (nan) return infinity | 1u;
    if (asuint(value) == 0x7f800000u) return infinity;
    return asuint(value) != magnitude ? 0u : min(small_float(magnitude, bits - 5), infinity - 1);
#else
    float unit = nan ? 0.0 : saturate(value);
    if (TO_ENCODING == SRGB8 && channel < 3) {
        unit = unit <= 0.0031308 ? unit * 12.92 : 1.055 * pow(abs(unit), 1.0 / 2.4) - 0.055;
    }
    return min((uint)round(unit * (float)largest(bits)), largest(bits));
#endif
}

// The code of one channel of one texel, in the target's format.
uint converted(uint x, uint y, uint channel, uint bits) {
    if (channel >= FROM_CHANNELS) return encode(channel == 3 ? 1.0 : 0.0, bits, channel);
    uint place = swizzle(FROM_BLUE_FIRST, channel);
    uint2 from = field(FROM_ENCODING, FROM_CHANNELS, FROM_BYTES, place);
#if FROM_PLANAR
    uint bit = x * (FROM_BYTES * 8 / FROM_CHANNELS);
    uint row = y * from_pitch + place * from_channel_stride;
#else
    uint bit = x * FROM_BYTES * 8 + from.x;
    uint row = y * from_pitch;
#endif
    uint code = (source.Load(row + (bit >> 5) * 4) >> (bit & 31)) & largest(from.y);
#if SAME_FORMAT
    return code;
#else
    return encode(decode(code, from.y, channel), bits, channel);
#endif
}

// An element is what a row has one of for each texel: a texel, or one channel if planar.
#if TO_PLANAR
#define ELEMENT_BYTES (TO_BYTES / TO_CHANNELS)
#define ELEMENT_FIELDS 1
#else
#define ELEMENT_BYTES TO_BYTES
#define ELEMENT_FIELDS TO_CHANNELS
#endif
#define WORD_FIELDS (ELEMENT_FIELDS * 4 / ELEMENT_BYTES)

// The thread's coordinates are the word in the row, the row, and the channel's place if planar.
[numthreads(64, 4, 1)]
void main(uint3 thread : SV_DispatchThreadID) {
    if (thread.x * 4 < width * ELEMENT_BYTES && thread.y < height) {
        uint word = 0;
        [unroll] for (uint i = 0; i < WORD_FIELDS; i++) {
            uint index = thread.x * WORD_FIELDS + i;
            uint x = index / ELEMENT_FIELDS;
            uint place = index % ELEMENT_FIELDS;
            uint2 to = field(TO_ENCODING, TO_CHANNELS, TO_BYTES, place);
            uint channel = swizzle(TO_BLUE_FIRST, TO_PLANAR != 0 ? thread.z : place);
            word |= converted(min(x, width - 1), thread.y, channel, to.y) << ((x * ELEMENT_BYTES * 8 + to.x) & 31);
        }
        target.Store(thread.z * to_channel_stride + thread.y * to_pitch + thread.x * 4, word);
    }
}
