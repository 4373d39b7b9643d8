// What every pass has. glsl.rs declares the uniforms, and defines the capitals.
#if PL_HAS_QUADS
// Four neighbouring threads make a square, as a fragment shader's do.
ivec2 pl_texel = ivec2(gl_WorkGroupID.xy * gl_WorkGroupSize.xy) + ivec2(
    gl_LocalInvocationIndex / 4 % (gl_WorkGroupSize.x / 2) * 2 + gl_LocalInvocationIndex % 2,
    gl_LocalInvocationIndex / (2 * gl_WorkGroupSize.x) * 2 + gl_LocalInvocationIndex / 2 % 2);
#define dFdx(x) ((subgroupQuadSwapHorizontal(x) - (x)) * float(1 - pl_texel[0] % 2 * 2))
#define dFdy(x) ((subgroupQuadSwapVertical(x) - (x)) * float(1 - pl_texel[1] % 2 * 2))
#define fwidth(x) (abs(dFdx(x)) + abs(dFdy(x)))
#else
ivec2 pl_texel = ivec2(gl_GlobalInvocationID.xy);
#endif
vec2 pl_position = (vec2(pl_texel) + 0.5) * pl_facts[0].zw;
#define gl_FragCoord vec4(vec2(pl_texel) + 0.5, 0.0, 1.0)

vec2 tex_offset = pl_facts[1].xy, input_size = pl_facts[1].zw, target_size = pl_facts[2].xy;

uint pl_mixed(uint bits) { return (bits ^ bits >> 16) * 0x45d9f3bu; }
float random = float(pl_mixed(pl_mixed(pl_mixed(uint(frame) + 1u))) >> 8) / 16777216.0;

// A driver on the CPU blends four texels even where three have no weight. Most offsets are constants.
vec4 pl_near(sampler2D from, vec4 size, vec2 offset) {
    if (offset != floor(offset)) return textureLod(from, pl_position + size.zw * offset, 0.0);
    return texelFetch(from, clamp(pl_texel + ivec2(offset), ivec2(0), ivec2(size.xy) - 1), 0);
}

// Passes expect 0 to 1, so linear light goes through the curve that networks get: a logarithm, and then a shoulder.
bool pl_is_light = pl_colour_space == 1.0 || pl_colour_space == 5.0;
vec3 pl_compressed(vec3 light) {
    vec3 u = log2(1.0 + 32.0 * abs(light)) / 21.0;
    return sign(light) * 1.4 * u / (u + 0.4);
}
vec3 pl_expanded(vec3 code) {
    vec3 e = min(abs(code), 0.9999);
    return sign(code) * (exp2(21.0 * 0.4 * e / (1.4 - e)) - 1.0) / 32.0;
}
vec3 pl_given_back(vec3 code) { return PL_HAS_FLOATS == 1 && pl_is_light ? pl_expanded(code) : code; }

// PQ has white at 203 cd/m². Anything else is taken for sRGB.
vec4 pl_linearize(vec4 colour) {
    if (pl_is_light) return vec4(pl_given_back(colour.rgb), colour.a);
    vec3 code = max(colour.rgb, 0.0), root = pow(code, vec3(32.0 / 2523.0));
    if (pl_colour_space == 2.0)
        return vec4(pow(max(root - 0.8359375, 0.0) / (18.8515625 - 18.6875 * root), vec3(8192.0 / 1305.0)) / 0.0203, colour.a);
    return vec4(mix(code / 12.92, pow((code + 0.055) / 1.055, vec3(2.4)), greaterThan(code, vec3(0.04045))), colour.a);
}
vec4 pl_delinearize(vec4 colour) {
    if (pl_is_light) return PL_HAS_FLOATS == 1 ? vec4(pl_compressed(colour.rgb), colour.a) : colour;
    vec3 light = max(colour.rgb, 0.0), root = pow(light * 0.0203, vec3(1305.0 / 8192.0));
    if (pl_colour_space == 2.0)
        return vec4(pow((0.8359375 + 18.8515625 * root) / (1.0 + 18.6875 * root), vec3(2523.0 / 32.0)), colour.a);
    return vec4(mix(light * 12.92, 1.055 * pow(light, vec3(1.0 / 2.4)) - 0.055, greaterThan(light, vec3(0.0031308))), colour.a);
}
#define linearize pl_linearize
#define delinearize pl_delinearize
