// What our own passes call.
#if PL_LOADS_COLOUR
vec4 loaded() {
    vec4 texel = pl_load_stored(pl_input(0), pl_texel.x, pl_texel.y);
    texel = mix(clamp(texel, -65504.0, 65504.0), vec4(0), isnan(texel));
    return PL_HAS_FLOATS == 1 && pl_is_light ? vec4(pl_compressed(texel.rgb), texel.a) : texel;
}
#endif

vec4 opaque(vec4 texel) { return vec4(texel.rgb, 1); }

// Luma and chroma have the full range.
const vec3 SHARES = vec3(PL_LUMA.x, 1.0 - PL_LUMA.x - PL_LUMA.y, PL_LUMA.y);
vec4 to_yuv(vec4 rgb) {
    float luma = dot(rgb.rgb, SHARES);
    return vec4(luma, (rgb.br - luma) / (2.0 - 2.0 * SHARES.br) + 0.5, 1);
}
vec4 to_rgb(vec4 yuv) {
    vec2 apart = (yuv.yz - 0.5) * (2.0 - 2.0 * SHARES.br);
    return vec4(yuv.x + vec3(apart.y, -dot(apart, SHARES.br) / SHARES.g, apart.x), 1);
}

// mpv's usual centre and slope, and the curve's values at 0 and 1.
const float CENTRE = 0.75, SLOPE = 6.5, LOW = 1.0 / (1.0 + exp(SLOPE * CENTRE)), HIGH = 1.0 / (1.0 + exp(SLOPE * (CENTRE - 1.0)));
vec4 to_sigmoid(vec4 light) { return vec4(CENTRE - log(1.0 / mix(vec3(LOW), vec3(HIGH), clamp(light.rgb, 0.0, 1.0)) - 1.0) / SLOPE, light.a); }
vec4 from_sigmoid(vec4 code) { return vec4((1.0 / (1.0 + exp(SLOPE * (CENTRE - clamp(code.rgb, 0.0, 1.0)))) - LOW) / (HIGH - LOW), code.a); }

// Catmull-Rom along one axis, as the effect `upscale` has it.
float weight(float distance) {
    float x = abs(distance);
    return x < 1.0 ? (1.5 * x - 2.5) * x * x + 1.0 : x < 2.0 ? ((2.5 - 0.5 * x) * x - 4.0) * x + 2.0 : 0.0;
}
vec4 tap(sampler2D from, vec2 size, int axis, float place) {
    ivec2 at = pl_texel;
    at[axis] = int(clamp(place, 0.0, size[axis] - 1.0));
    return texelFetch(from, at, 0);
}
vec4 enlarged(sampler2D from, vec2 size, vec4 rect, int axis) {
    float centre = rect[axis] + pl_position[axis] * rect[axis + 2] - 0.5, first = floor(centre), t = centre - first;
    return tap(from, size, axis, first - 1.0) * (((1.0 - 0.5 * t) * t - 0.5) * t)
         + tap(from, size, axis, first) * ((1.5 * t - 2.5) * t * t + 1.0)
         + tap(from, size, axis, first + 1.0) * (((2.0 - 1.5 * t) * t + 0.5) * t)
         + tap(from, size, axis, first + 2.0) * ((0.5 * t - 0.5) * t * t);
}
vec4 shrunk(sampler2D from, vec2 size, vec4 rect, int axis) {
    float centre = rect[axis] + pl_position[axis] * rect[axis + 2] - 0.5, ratio = rect[axis + 2] * pl_facts[0][axis + 2];
    float first = ceil(centre - 2.0 * ratio), total = 0.0;
    vec4 sum = vec4(0);
    for (int step = 0; step <= int(min(4.0 * ratio, 32768.0)); ++step) {
        float share = weight((first + step - centre) / ratio);
        sum += share * tap(from, size, axis, first + step), total += share;
    }
    return sum / total;
}
