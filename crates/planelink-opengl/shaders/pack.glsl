// With PACK, each thread makes one word of an array from a texture. Without, it makes one texel from an array.
// pack.rs puts the version and the definitions above this.

// The values of NUMBER.
#define U8 0
#define U16 1
#define I16 2
#define F16 5
#define BF16 6

#if TEXELS == 0
#define TEXEL vec4
#define CHANNEL float
#define SAMPLER sampler2D
#define IMAGE image2D
#elif TEXELS == 1
#define TEXEL uvec4
#define CHANNEL uint
#define SAMPLER usampler2D
#define IMAGE uimage2D
#else
#define TEXEL ivec4
#define CHANNEL int
#define SAMPLER isampler2D
#define IMAGE iimage2D
#endif

precision highp float;
precision highp int;

layout(local_size_x = 256) in;
layout(binding = 0) uniform highp SAMPLER source;
layout(binding = 0, std430) buffer Array { uint words[]; };
// The corner and the size.
layout(location = 0) uniform ivec4 region;
layout(location = 1) uniform int threads;

const int IN_A_WORD = 4 / BYTES;
const uint MASK = 0xffffffffu >> (32 - 8 * BYTES);

ivec2 place_of(int texel) {
    int y = texel / region.z;
    return region.xy + ivec2(texel - y * region.z, FLIPPED ? region.w - 1 - y : y);
}

#ifdef PACK

uint encode(CHANNEL value) {
#if TEXELS != 0
    return uint(value);
#elif NUMBER == U8 || NUMBER == U16
    return value > 0.0 ? uint(min(value, 1.0) * float(MASK) + 0.5) : 0u;
#elif NUMBER == I16
    return packSnorm2x16(vec2(value, 0.0));
#elif NUMBER == F16
    return packHalf2x16(vec2(value, 0.0));
#else
    return floatBitsToUint(value);
#endif
}

void run(int word) {
    int texels = region.z * region.w, fetched = -1;
    uint bits = 0u;
    TEXEL value = TEXEL(0);
    for (int part = 0; part < IN_A_WORD; part++) {
        int element = word * IN_A_WORD + part;
        if (element >= texels * CHANNELS) break;
        int texel = PLANAR ? element % texels : element / CHANNELS;
        if (texel != fetched) value = texelFetch(source, place_of(texel), 0);
        fetched = texel;
        bits |= (encode(value[PLANAR ? element / texels : element % CHANNELS]) & MASK) << (8 * BYTES * part);
    }
    words[word] = bits;
}

#else

layout(binding = 0, FORMAT) writeonly uniform highp IMAGE target;

CHANNEL decode(uint bits) {
#if TEXELS != 0
    return CHANNEL(bits);
#elif NUMBER == U8 || NUMBER == U16
    return float(bits) / float(MASK);
#elif NUMBER == I16
    return unpackSnorm2x16(bits).x;
#elif NUMBER == F16
    return unpackHalf2x16(bits).x;
#elif NUMBER == BF16
    return uintBitsToFloat(bits << 16);
#else
    return uintBitsToFloat(bits);
#endif
}

void run(int texel) {
    TEXEL value = TEXEL(0, 0, 0, 1);
    for (int channel = 0; channel < CHANNELS; channel++) {
        int element = PLANAR ? channel * region.z * region.w + texel : texel * CHANNELS + channel;
        value[channel] = decode(words[element / IN_A_WORD] >> (8 * BYTES * (element % IN_A_WORD)) & MASK);
    }
    if (CHANNELS == 1) value.yz = value.xx;
    if (KEEP_ALPHA == 1) value.w = texelFetch(source, place_of(texel), 0).w;
    imageStore(target, place_of(texel), value);
}

#endif

void main() {
    int thread = int(gl_GlobalInvocationID.y * gl_NumWorkGroups.x * gl_WorkGroupSize.x + gl_GlobalInvocationID.x);
    if (thread < threads) run(thread);
}
