// The look of a picture tube: a curved screen, scan lines, stripes of phosphor, and dark corners.
//
//   planelink attach --shader examples/crt.glsl --set strength=0.6 -- vkcube

//!PARAM strength
//!DESC How strong the look is
//!TYPE float
//!MINIMUM 0
//!MAXIMUM 1
0.5

//!HOOK OUTPUT
//!BIND HOOKED
//!DESC The look of a picture tube
vec4 hook() {
    vec2 place = 2.0 * HOOKED_pos - 1.0;
    place *= 1.0 + 0.12 * strength * (dot(place, place) - 1.0);
    vec2 square = place * place;
    float light = max(square.x, square.y) < 1.0 ? 1.0 - strength * dot(square, square) / 2.0 : 0.0;

    ivec2 texel = ivec2(HOOKED_pos * HOOKED_size);
    light *= texel.y % 4 == 3 ? 1.0 - strength : 1.0 + strength / 2.0;
    vec3 stripe = mix(vec3(1.0 - strength / 3.0), vec3(1.0), equal(ivec3(texel.x % 3), ivec3(0, 1, 2)));
    return vec4(HOOKED_tex(place / 2.0 + 0.5).rgb * light * stripe, 1.0);
}
