// What precedes passes.h for Direct3D 12.

#define UNROLL [unroll]
#define LOAD(image, at) image.Load(int3(at, 0))
#define STORE(image, at, value) image[uint2(at)] = value
#define STATE(x) frame_state[uint2(x, 0)]
#define SET_STATE(x, value) frame_state[uint2(x, 0)] = value

cbuffer Constants : register(b0) {
    int2 colour_base; int2 depth_base; int2 motion_base; int2 output_base;
    int2 render_size; int2 motion_size; int2 output_size; float2 jitter;
    float2 motion_scale; float2 motion_offset; float depth_scale; float depth_offset;
    int exposure_source; float exposure_factor; float has_result; int removes_jitter;
};
Texture2D<float4> game_colour : register(t0);
#ifdef PREPARE
Texture2D<float4> game_depth : register(t1);
Texture2D<float4> game_motion : register(t2);
Texture2D<float4> game_exposure : register(t3);
RWTexture2D<float4> work_colour : register(u0);
RWTexture2D<float4> work_depth : register(u1);
RWTexture2D<float4> work_motion : register(u2);
#else
Texture2D<float4> work_result : register(t1);
RWTexture2D<float4> game_output : register(u0);
#endif
RWTexture2D<float> frame_state : register(u3);
