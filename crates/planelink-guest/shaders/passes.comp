// passes.h for Vulkan.
// variant prepare: -DPREPARE
// variant plain: -DPLAIN
// variant show: -DSHOW
// variant mark: -DMARK
#version 460
#extension GL_EXT_samplerless_texture_functions : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_GOOGLE_include_directive : require

#define int2 ivec2
#define float2 vec2
#define float3 vec3
#define float4 vec4
#define lerp mix
#define asuint floatBitsToUint
#define UNROLL [[unroll]]
#define LOAD(image, at) texelFetch(image, at, 0)
#define STORE imageStore
#define STATE(x) imageLoad(frame_state, ivec2(x, 0)).r
#define SET_STATE(x, value) imageStore(frame_state, ivec2(x, 0), vec4(value))

layout(local_size_x = 16, local_size_y = 16) in;
layout(push_constant) uniform Constants {
    int2 colour_base; int2 depth_base; int2 motion_base; int2 output_base;
    int2 render_size; int2 motion_size; int2 output_size; float2 jitter;
    float2 motion_scale; float2 motion_offset; float depth_scale; float depth_offset;
    int exposure_source; float exposure_factor; float has_result; int removes_jitter;
};
layout(binding = 0) uniform texture2D game_colour;
#ifdef PREPARE
layout(binding = 1) uniform texture2D game_depth;
layout(binding = 2) uniform texture2D game_motion;
layout(binding = 3) uniform texture2D game_exposure;
layout(binding = 4) uniform writeonly image2D work_colour;
layout(binding = 5) uniform writeonly image2D work_depth;
layout(binding = 6) uniform writeonly image2D work_motion;
#else
layout(binding = 1) uniform texture2D work_result;
layout(binding = 4) uniform writeonly image2D game_output;
#endif
layout(binding = 7, r32f) uniform image2D frame_state;

#include "passes.h"

void main() { run(ivec2(gl_GlobalInvocationID.xy)); }
