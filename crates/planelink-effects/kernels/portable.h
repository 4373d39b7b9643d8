// The little that differs between C++ and GLSL, so that one source is both a kernel and a shader.
//
// Such a source keeps to what the two languages share: casts are written as calls, a list in braces only initialises
// a variable, and nothing is named `in` or `out`. A shader is compiled for its planes' formats and memory, and so has
// no use for the templates with which a kernel learns them.
#ifndef PORTABLE_H
#define PORTABLE_H

#ifdef VULKAN
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_spirv_intrinsics : require
#include "planelink.glsl"
// A copy has so little to do that starting its workgroups is what takes the time.
#ifdef SHADER_copy
layout(local_size_x = 16, local_size_y = 16) in;
#else
layout(local_size_x = 16, local_size_y = 8) in;
#endif

#define PL_FUNCTION
#define pl_rgba vec4
#define pl_u32 uint
#define constexpr const
#define SOURCE pl_source
#define TARGET pl_target
#define CHANGED(type) inout type
#define CHANGED_ARRAY(type, name) inout type name
#define RGBA(r, g, b, a) vec4(r, g, b, a)
#define ZEROED
#define ALIGNED(bytes)
#define UNROLLED [[unroll]]
#define ROLLED [[dont_unroll]]
#define UNROLLED_IF(is_known) [[unroll]]
#define TEMPLATE(a)
#define TEMPLATE2(a, b)
#define TEMPLATE4(a, b, c, d)
#define WITH(a)
#define WITH2(a, b)
#define FORMAT_OF(plane, known) plane.format

// The plain min and max leave it open what becomes of a NaN.
spirv_instruction(set = "GLSL.std.450", id = 79) float lower(float a, float b);
spirv_instruction(set = "GLSL.std.450", id = 80) float higher(float a, float b);
bool is_nan(float v) { return isnan(v); }
float float_of(uint bits) { return uintBitsToFloat(bits); }
float size_of(float v) { return abs(v); }
float root_of(float v) { return sqrt(v); }
float rounded_down(float v) { return floor(v); }
uint halves(float low, float high) { return pl_pack_halves(vec2(low, high)); }
float low_half(uint word) { return unpackHalf2x16(word).x; }
float high_half(uint word) { return unpackHalf2x16(word).y; }

bool is_product_within(uint a, uint b, uint most) {
    uint high, low;
    umulExtended(a, b, high, low);
    return high == 0u && low <= most;
}

// Where the dividend has over 32 bits, floats come near the quotient, and what then remains corrects it.
uint quotient(uint a, uint b, uint c, uint divisor) {
    uint near = is_product_within(a, b, ~c) ? 0u : uint(float(a) * float(b) / float(divisor) * 0.999999);
    return near + (a * b + c - near * divisor) / divisor;
}

#else
#include "planelink_kernel.h"

#define SOURCE const pl_plane&
#define TARGET const pl_plane&
#define CHANGED(type) type&
#define CHANGED_ARRAY(type, name) type (&name)
#define RGBA(r, g, b, a) (pl_rgba{r, g, b, a})
#define ZEROED = {}
#define ALIGNED(bytes) alignas(bytes)
#ifdef PL_TARGET_HOST
#define PRAGMA(text)
#else
#define PRAGMA(text) _Pragma(#text)
#endif
#define UNROLLED PRAGMA(unroll)
#define ROLLED PRAGMA(unroll 1)
#define UNROLLED_IF(is_known) PRAGMA(unroll 1 + 15 * (is_known))
#define TEMPLATE(a) template <int a>
#define TEMPLATE2(a, b) template <int a, int b>
#define TEMPLATE4(a, b, c, d) template <int a, int b, int c, int d>
#define WITH(a) <a>
#define WITH2(a, b) <a, b>
#define FORMAT_OF(plane, known) (known == PL_ANY ? plane.format : known)

// Where `b` is NaN, both give `a`.
PL_FUNCTION float lower(float a, float b) { return b < a ? b : a; }
PL_FUNCTION float higher(float a, float b) { return b > a ? b : a; }
PL_FUNCTION bool is_nan(float v) { return v != v; }
PL_FUNCTION float float_of(pl_u32 bits) { return pl_detail::float_of(bits); }
PL_FUNCTION float size_of(float v) { return float_of(pl_detail::bits_of(v) & 0x7fffffff); }
PL_FUNCTION float root_of(float v) { return __builtin_sqrtf(v); }
PL_FUNCTION float rounded_down(float v) { return pl_detail::below(v); }
PL_FUNCTION pl_u32 halves(float low, float high) { return pl_detail::to_half(low) | pl_detail::to_half(high) << 16; }
PL_FUNCTION float low_half(pl_u32 word) { return pl_detail::from_half(word & 0xffff); }
PL_FUNCTION float high_half(pl_u32 word) { return pl_detail::from_half(word >> 16); }
PL_FUNCTION bool is_product_within(pl_u32 a, pl_u32 b, pl_u32 most) { return (pl_u64)a * b <= most; }

// (a * b + c) / divisor
PL_FUNCTION pl_u32 quotient(pl_u32 a, pl_u32 b, pl_u32 c, pl_u32 divisor) {
    pl_u64 dividend = (pl_u64)a * b + c;
    return dividend >> 32 ? (pl_u32)(dividend / divisor) : (pl_u32)dividend / divisor;
}
#endif

PL_FUNCTION pl_rgba lowest(pl_rgba p, pl_rgba q) { return RGBA(lower(p.r, q.r), lower(p.g, q.g), lower(p.b, q.b), lower(p.a, q.a)); }
PL_FUNCTION pl_rgba highest(pl_rgba p, pl_rgba q) {
    return RGBA(higher(p.r, q.r), higher(p.g, q.g), higher(p.b, q.b), higher(p.a, q.a));
}

#endif
