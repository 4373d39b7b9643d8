// The passes of src/ngx/passes.rs, in what GLSL and HLSL have in common. One of the passes' names is defined.

float finite(float value, float low, float high) {
    return (asuint(value) & 0x7fffffffu) > 0x7f800000u ? 0.0 : clamp(value, low, high);
}

#ifndef MARK
float4 colour_at(int2 at) {
    float4 c = LOAD(game_colour, colour_base + clamp(at, int2(0, 0), render_size - 1));
    float most = 65504.0;
    return float4(finite(c.r, -most, most), finite(c.g, -most, most), finite(c.b, -most, most), finite(c.a, -most, most));
}
#endif

#ifdef PREPARE
// What brings the picture's geometric mean to middle grey.
float found_exposure() {
    float sum = 0.0;
    UNROLL for (int tap = 0; tap < 64; ++tap) {
        float4 c = colour_at((int2(tap & 7, tap >> 3) * 2 + 1) * render_size >> 4);
        sum += log2(max(dot(c.rgb, float3(0.2126, 0.7152, 0.0722)), 0.0001));
    }
    return 0.18 / exp2(sum / 64.0);
}

float exposure() {
    if (exposure_source == 0) return 1.0;
    float value = 0.0;
    if (exposure_source == 1) {
        value = finite(LOAD(game_exposure, int2(0, 0)).r * exposure_factor, 0.0, 1e30);
    } else {
        value = found_exposure();
        // It follows slowly, so that the few samples do not make it flicker.
        if (exposure_factor > 0.0) value = lerp(finite(STATE(0) * exposure_factor, 0.0, 1e30), value, 0.125);
    }
    return value > 0.0 ? value : 1.0;
}

float catmull_rom(float t) { return t < 1.0 ? (1.5 * t - 2.5) * t * t + 1.0 : ((2.5 - 0.5 * t) * t - 4.0) * t + 2.0; }

// The colour at a texel's centre. It stays within the four samples around that, so that a highlight does not ring.
float4 without_jitter(int2 at) {
    int2 first = at + int2(floor(-jitter));
    float2 part = -jitter - floor(-jitter);
    float4 sum = float4(0.0, 0.0, 0.0, 0.0), low = colour_at(first), high = low;
    UNROLL for (int tap = 0; tap < 16; ++tap) {
        int2 offset = int2(tap & 3, tap >> 2) - 1;
        float4 c = colour_at(first + offset);
        sum += c * catmull_rom(abs(float(offset.x) - part.x)) * catmull_rom(abs(float(offset.y) - part.y));
        if (tap == 6 || tap == 9 || tap == 10) {
            low = min(low, c);
            high = max(high, c);
        }
    }
    return clamp(sum, low, high);
}

void run(int2 at) {
    if (at.x < render_size.x && at.y < render_size.y) {
        // Motion at the output's size is read where this texel's sample lies.
        int2 place = at;
        if (motion_size.x != render_size.x || motion_size.y != render_size.y) {
            float2 spot = (float2(at) + 0.5 + jitter) * float2(motion_size) / float2(render_size);
            place = clamp(int2(spot), int2(0, 0), motion_size - 1);
        }
        float2 moved = LOAD(game_motion, motion_base + place).xy * motion_scale + motion_offset;
        float near = 0.0;
        if (depth_scale != 0.0) near = LOAD(game_depth, depth_base + at).r * depth_scale + depth_offset;
        // Wine's HLSL compiler gets a store in each branch wrong here.
        float4 colour = colour_at(at);
        if (removes_jitter != 0) colour = without_jitter(at);
        STORE(work_colour, at, colour);
        STORE(work_depth, at, float4(finite(near, 0.0, 1.0), 0.0, 0.0, 0.0));
        STORE(work_motion, at, float4(finite(moved.x, -2.0, 2.0), finite(moved.y, -2.0, 2.0), 0.0, 0.0));
    }
    if (at.x == 0 && at.y == 0) SET_STATE(0, exposure());
}
#endif

#if defined(PLAIN) || defined(SHOW)
float4 plainly_scaled(int2 at) {
    float2 spot = (float2(at) + 0.5) * float2(render_size) / float2(output_size) - jitter - 0.5;
    float2 part = spot - floor(spot);
    int2 first = int2(floor(spot));
    float4 above = lerp(colour_at(first), colour_at(first + int2(1, 0)), part.x);
    return lerp(above, lerp(colour_at(first + int2(0, 1)), colour_at(first + int2(1, 1)), part.x), part.y);
}

void run(int2 at) {
    if (at.x < output_size.x && at.y < output_size.y) {
#ifdef SHOW
        if (STATE(1) != 0.0) STORE(game_output, output_base + at, LOAD(work_result, at));
        else
#endif
            STORE(game_output, output_base + at, plainly_scaled(at));
    }
}
#endif

#ifdef MARK
void run(int2 at) {
    if (at.x == 0 && at.y == 0) SET_STATE(1, has_result);
}
#endif
