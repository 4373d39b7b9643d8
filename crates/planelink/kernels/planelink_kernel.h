// Reads and writes planelink's planes from a kernel, whatever the route. SPDX-License-Identifier: MIT OR Apache-2.0
//
// It includes nothing, and builds with nvcc, NVRTC, hipcc, hipRTC, plain clang for PTX or AMD, and as host C++14.
// Surfaces and textures need NVIDIA. Define PL_LINEAR_ONLY to leave them out, as PTX for ZLUDA must.
// Names that start with `pl_` or `PL_` outside the namespace `pl_detail` are the interface.
#ifndef PLANELINK_KERNEL_H
#define PLANELINK_KERNEL_H

#define PL_ABI 1

#if defined(__HIP__)
#define PL_TARGET_AMD 1
#elif defined(__CUDACC__) || defined(__CUDA__)
#define PL_TARGET_NVIDIA 1
#else
#define PL_TARGET_HOST 1
#endif
#if defined(PL_TARGET_NVIDIA) && (defined(__NVCC__) || defined(__CUDACC_RTC__))
#define PL_NVIDIA_COMPILER 1
#endif
#if !defined(PL_TARGET_NVIDIA) && !defined(PL_LINEAR_ONLY)
#define PL_LINEAR_ONLY 1
#endif

// PL_KERNEL declares an entry point, and PL_FUNCTION a function that it calls.
#if defined(PL_NVIDIA_COMPILER)
#define PL_KERNEL extern "C" __global__
#define PL_FUNCTION __device__ __forceinline__
#elif defined(PL_TARGET_HOST)
#ifndef PL_KERNEL
#define PL_KERNEL extern "C"
#endif
#if defined(PLANELINK_CPU_H) && defined(__clang__)
#define PL_FUNCTION __attribute__((always_inline)) inline
#else
#define PL_FUNCTION inline
#endif
#else
#define PL_KERNEL extern "C" __attribute__((global))
#define PL_FUNCTION __attribute__((device, always_inline)) inline
#endif

typedef unsigned char pl_u8;
typedef unsigned short pl_u16;
typedef unsigned int pl_u32;
typedef unsigned long long pl_u64;

enum pl_format {
    PL_R8_UNORM = 1, PL_R8_SRGB, PL_RG8_UNORM, PL_RG8_SRGB,
    PL_RGBA8_UNORM, PL_RGBA8_SRGB, PL_BGRA8_UNORM, PL_BGRA8_SRGB,
    PL_R16_UNORM, PL_RG16_UNORM, PL_RGBA16_UNORM,
    PL_R16_SNORM, PL_RG16_SNORM, PL_RGBA16_SNORM,
    PL_R16_FLOAT, PL_RG16_FLOAT, PL_RGBA16_FLOAT,
    PL_R32_FLOAT, PL_RG32_FLOAT, PL_RGBA32_FLOAT,
    PL_R32_UINT, PL_RGB10A2_UNORM, PL_RG11B10_FLOAT,
    PL_D16_UNORM, PL_D24_UNORM_S8, PL_D32_FLOAT, PL_D32_FLOAT_S8
};

enum pl_memory { PL_LINEAR = 0, PL_SURFACE = 1, PL_TEXTURE = 2 };

// As a template argument: take the format, or the memory, from the plane at run time.
enum { PL_ANY = -1 };

// A plane, passed to a kernel by value.
struct pl_plane {
    pl_u64 address;         // Of the used rectangle's first texel; 0 for an image. Aligned to a texel, as is the pitch.
    pl_u64 surface;         // 0 if absent.
    pl_u64 texture;         // 0 if absent.
    pl_u64 channel_stride;  // Bytes from one stored channel to the next if the plane is planar, else 0.
    pl_u32 pitch;           // Bytes from one row to the next.
    int x, y;               // The used rectangle's origin in a surface or texture.
    int width, height;      // The used rectangle's size.
    pl_u16 format;          // A pl_format.
    pl_u8 abi;              // PL_ABI.
    pl_u8 memory;           // A pl_memory. A texture is read only.
};
static_assert(sizeof(pl_plane) == 56, "pl_plane must have the library's layout");

struct pl_rgba { float r, g, b, a; };

// A texel's bytes, little-endian from word 0. Those past its size are 0 on a load and ignored on a store.
struct pl_bits { pl_u32 word[4]; };

#if defined(PLANELINK_CPU_H) && defined(__GNUC__)
// A CPU's compiler does not find by itself that the four channels can share each instruction.
#define PL_LANES 1
namespace pl_detail {
typedef float floats __attribute__((vector_size(16)));
typedef int integers __attribute__((vector_size(16)));
inline floats lanes(pl_rgba v) { return floats{v.r, v.g, v.b, v.a}; }
inline pl_rgba channels(floats v) { return {v[0], v[1], v[2], v[3]}; }
}  // namespace pl_detail
inline pl_rgba operator+(pl_rgba p, pl_rgba q) { return pl_detail::channels(pl_detail::lanes(p) + pl_detail::lanes(q)); }
inline pl_rgba operator-(pl_rgba p, pl_rgba q) { return pl_detail::channels(pl_detail::lanes(p) - pl_detail::lanes(q)); }
inline pl_rgba operator*(pl_rgba p, float s) { return pl_detail::channels(pl_detail::lanes(p) * s); }
#else
PL_FUNCTION pl_rgba operator+(pl_rgba p, pl_rgba q) { return {p.r + q.r, p.g + q.g, p.b + q.b, p.a + q.a}; }
PL_FUNCTION pl_rgba operator-(pl_rgba p, pl_rgba q) { return {p.r - q.r, p.g - q.g, p.b - q.b, p.a - q.a}; }
PL_FUNCTION pl_rgba operator*(pl_rgba p, float s) { return {p.r * s, p.g * s, p.b * s, p.a * s}; }
#endif
PL_FUNCTION pl_rgba operator*(float s, pl_rgba p) { return p * s; }

// The thread's place in the whole grid. On the host the caller sets pl_host_thread() before calling a kernel.
#if defined(PL_NVIDIA_COMPILER)
PL_FUNCTION int pl_thread_x() { return blockIdx.x * blockDim.x + threadIdx.x; }
PL_FUNCTION int pl_thread_y() { return blockIdx.y * blockDim.y + threadIdx.y; }
#elif defined(PL_TARGET_NVIDIA)
#define PL_AXIS(a) __nvvm_read_ptx_sreg_ctaid_##a() * __nvvm_read_ptx_sreg_ntid_##a() + __nvvm_read_ptx_sreg_tid_##a()
#elif defined(PL_TARGET_AMD)
#define PL_AXIS(a) \
    __builtin_amdgcn_workgroup_id_##a() * __builtin_amdgcn_workgroup_size_##a() + __builtin_amdgcn_workitem_id_##a()
#else
struct pl_thread { int x, y; };
inline pl_thread& pl_host_thread() {
    static thread_local pl_thread thread;
    return thread;
}
#define PL_AXIS(a) pl_host_thread().a
#endif
#ifdef PL_AXIS
PL_FUNCTION int pl_thread_x() { return PL_AXIS(x); }
PL_FUNCTION int pl_thread_y() { return PL_AXIS(y); }
#undef PL_AXIS
#endif

namespace pl_detail {

// What differs between compilers.
#if defined(PL_NVIDIA_COMPILER)
struct alignas(16) words { pl_u32 x, y, z, w; };
template <class T> PL_FUNCTION T* global(pl_u64 address) { return (T*)__cvta_global_to_generic(address); }
PL_FUNCTION pl_u32 bits_of(float v) { return __float_as_uint(v); }
PL_FUNCTION float float_of(pl_u32 bits) { return __uint_as_float(bits); }
#define PL_MATH(name) name##f
#else
#if defined(PL_TARGET_HOST)
struct words { pl_u32 x, y, z, w; };
#define PL_GLOBAL
#else
typedef pl_u32 words __attribute__((ext_vector_type(4)));
#define PL_GLOBAL __attribute__((address_space(1)))
#endif
template <class T> PL_FUNCTION PL_GLOBAL T* global(pl_u64 address) { return (PL_GLOBAL T*)address; }
#undef PL_GLOBAL
PL_FUNCTION pl_u32 bits_of(float v) { return __builtin_bit_cast(pl_u32, v); }
PL_FUNCTION float float_of(pl_u32 bits) { return __builtin_bit_cast(float, bits); }
#ifdef PLANELINK_CPU_H
#define PL_MATH(name) name##f
#else
#define PL_MATH(name) __builtin_##name##f
#endif
#endif
PL_FUNCTION float nearest(float v) { return PL_MATH(rint)(v); }
PL_FUNCTION float below(float v) { return PL_MATH(floor)(v); }
PL_FUNCTION float fused(float a, float b, float c) { return PL_MATH(fma)(a, b, c); }

// NaN becomes `low`.
template <class T> PL_FUNCTION T clamped(T v, T low, T high) { return v > low ? (v < high ? v : high) : low; }

// A positive, non-NaN float with five exponent bits and `fraction` bits after them. Too large gives `limit`.
PL_FUNCTION pl_u32 to_small_float(float v, int fraction, pl_u32 limit) {
    if (v < 1.0f / 16384) return (pl_u32)nearest(v * (float)(16384 << fraction));
    pl_u32 rebiased = bits_of(v) - (112u << 23), dropped = 23 - fraction;
    pl_u32 rounded = (rebiased + (1u << (dropped - 1)) - 1 + (rebiased >> dropped & 1)) >> dropped;
    return rounded < limit ? rounded : limit;
}

#if defined(PL_TARGET_NVIDIA)
PL_FUNCTION float from_half(pl_u32 code) {
    float v;
    asm("cvt.f32.f16 %0, %1;" : "=f"(v) : "h"((pl_u16)code));
    return v;
}
PL_FUNCTION pl_u32 to_half(float v) {
    pl_u16 code;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(code) : "f"(v));
    return code;
}
PL_FUNCTION float power(float v, float exponent) {
    asm("lg2.approx.f32 %0, %1;" : "=f"(v) : "f"(v));
    asm("ex2.approx.f32 %0, %1;" : "=f"(v) : "f"(v * exponent));
    return v;
}
#elif defined(PL_TARGET_AMD)
PL_FUNCTION float from_half(pl_u32 code) { return __builtin_bit_cast(_Float16, (pl_u16)code); }
PL_FUNCTION pl_u32 to_half(float v) { return __builtin_bit_cast(pl_u16, (_Float16)v); }
PL_FUNCTION float power(float v, float exponent) { return __builtin_amdgcn_exp2f(__builtin_amdgcn_logf(v) * exponent); }
#else
#if defined(__F16C__) && defined(__FLT16_MAX__)
PL_FUNCTION float from_half(pl_u32 code) { return __builtin_bit_cast(_Float16, (pl_u16)code); }
PL_FUNCTION pl_u32 to_half(float v) { return __builtin_bit_cast(pl_u16, (_Float16)v); }
#else
PL_FUNCTION float from_half(pl_u32 code) {
    pl_u32 size = code & 0x7fff;
    float v = size < 0x400 ? (float)size / 16777216 : float_of((size << 13) + ((size < 0x7c00 ? 112u : 224u) << 23));
    return code & 0x8000 ? -v : v;
}
PL_FUNCTION pl_u32 to_half(float v) {
    return (bits_of(v) >> 16 & 0x8000) | (v != v ? 0x7e00 : to_small_float(PL_MATH(fabs)(v), 10, 0x7c00));
}
#endif
PL_FUNCTION float power(float v, float exponent) { return PL_MATH(pow)(v, exponent); }
#endif
#undef PL_MATH

// Sets of formats as bit masks, so that asking about a format at run time costs a shift and no table.
#define PL_ONE(name) (1u << PL_##name)
#define PL_RUN(first, last) ((2u << PL_##last) - PL_ONE(first))
enum : pl_u32 {
    unorm8 = PL_RUN(R8_UNORM, BGRA8_SRGB),
    unorm16 = PL_RUN(R16_UNORM, RGBA16_UNORM) | PL_ONE(D16_UNORM),
    snorm16 = PL_RUN(R16_SNORM, RGBA16_SNORM),
    float16 = PL_RUN(R16_FLOAT, RGBA16_FLOAT),
    float32 = PL_RUN(R32_FLOAT, RGBA32_FLOAT) | PL_RUN(D32_FLOAT, D32_FLOAT_S8),
    srgb = PL_ONE(R8_SRGB) | PL_ONE(RG8_SRGB) | PL_ONE(RGBA8_SRGB) | PL_ONE(BGRA8_SRGB),
    blue_first = PL_RUN(BGRA8_UNORM, BGRA8_SRGB),
    packed = PL_RUN(RGB10A2_UNORM, RG11B10_FLOAT),
    has_alpha = PL_RUN(RGBA8_UNORM, BGRA8_SRGB) | PL_ONE(RGBA16_UNORM) | PL_ONE(RGBA16_SNORM) | PL_ONE(RGBA16_FLOAT) |
                PL_ONE(RGBA32_FLOAT) | PL_ONE(RGB10A2_UNORM),
    has_blue = has_alpha | PL_ONE(RG11B10_FLOAT),
    has_green = has_blue | PL_RUN(RG8_UNORM, RG8_SRGB) | PL_ONE(RG16_UNORM) | PL_ONE(RG16_SNORM) | PL_ONE(RG16_FLOAT) |
                PL_ONE(RG32_FLOAT)
};
#undef PL_ONE
#undef PL_RUN

PL_FUNCTION bool is(int format, pl_u32 set) { return set >> format & 1; }

// A texel is stored as 1, 2 or 4 elements. A packed format has one.
PL_FUNCTION int element_bytes(int f) { return is(f, unorm8) ? 1 : is(f, unorm16 | snorm16 | float16) ? 2 : 4; }
PL_FUNCTION int elements(int f) { return is(f, has_alpha & ~packed) ? 4 : is(f, has_green & ~packed) ? 2 : 1; }
PL_FUNCTION int texel_bytes(int f) { return element_bytes(f) * elements(f); }

struct codes { pl_u32 r, g, b, a; };

PL_FUNCTION codes split(int size, pl_bits t) {
    pl_u32 low = t.word[0], high = t.word[1];
#if defined(PL_LANES) && defined(__AVX2__)
    if (size == 1) {
        integers c = integers{(int)low, (int)low, (int)low, (int)low} >> integers{0, 8, 16, 24} & 0xff;
        return {(pl_u32)c[0], (pl_u32)c[1], (pl_u32)c[2], (pl_u32)c[3]};
    }
#endif
    if (size == 1) return {low & 0xff, low >> 8 & 0xff, low >> 16 & 0xff, low >> 24};
    if (size == 2) return {low & 0xffff, low >> 16, high & 0xffff, high >> 16};
    return {low, high, t.word[2], t.word[3]};
}

PL_FUNCTION pl_bits join(int size, codes c) {
    if (size == 1) return {{c.r | c.g << 8 | c.b << 16 | c.a << 24, 0, 0, 0}};
    if (size == 2) return {{c.r | c.g << 16, c.b | c.a << 16, 0, 0}};
    return {{c.r, c.g, c.b, c.a}};
}

// `code / largest`, correctly rounded for every code of up to 16 bits, at a third of a division's cost.
PL_FUNCTION float ratio(int code, float largest) {
#ifdef PL_TARGET_HOST
    // Not every CPU has a fused multiply-add.
    return (float)code / largest;
#else
    float step = 1 / largest, guess = (float)code * step;
    return fused(fused(-guess, largest, (float)code), step, guess);
#endif
}
PL_FUNCTION pl_rgba from_unorm(codes c, float top, float alpha_top) {
#ifdef PL_LANES
    integers all = {(int)c.r, (int)c.g, (int)c.b, (int)c.a};
    return channels(__builtin_convertvector(all, floats) / floats{top, top, top, alpha_top});
#else
    return {ratio(c.r, top), ratio(c.g, top), ratio(c.b, top), ratio(c.a, alpha_top)};
#endif
}
PL_FUNCTION float from_snorm(pl_u32 code) { return ratio(code == 0x8000 ? -32767 : (short)code, 32767); }
PL_FUNCTION float from_srgb(float v) {
    return v <= 0.04045f ? v * (1 / 12.92f) : v >= 1 ? 1 : power((v + 0.055f) * (1 / 1.055f), 2.4f);
}

PL_FUNCTION pl_u32 to_unorm(float v, float top) { return (pl_u32)nearest(clamped(v, 0.0f, 1.0f) * top); }
PL_FUNCTION codes to_unorm(pl_rgba v, float top, float alpha_top) {
#ifdef PL_LANES
    floats all = lanes(v), zero = {0, 0, 0, 0}, one = zero + 1;
    all = all > zero ? all : zero, all = all < one ? all : one;
    // Adding 2 to the 23rd rounds to nearest, and leaves the code in the low bits.
    integers c = (integers)(all * floats{top, top, top, alpha_top} + 8388608.0f) & 0xffff;
    return {(pl_u32)c[0], (pl_u32)c[1], (pl_u32)c[2], (pl_u32)c[3]};
#else
    return {to_unorm(v.r, top), to_unorm(v.g, top), to_unorm(v.b, top), to_unorm(v.a, alpha_top)};
#endif
}
PL_FUNCTION pl_u32 to_snorm(float v) { return v != v ? 0 : (int)nearest(clamped(v, -1.0f, 1.0f) * 32767) & 0xffff; }
PL_FUNCTION float to_srgb(float v) {
    return v >= 1 ? 1 : v > 0.0031308f ? 1.055f * power(v, 1 / 2.4f) - 0.055f : v * 12.92f;
}
PL_FUNCTION pl_u32 to_unsigned_float(float v, int fraction) {
    pl_u32 infinity = 31u << fraction;
    if (!(v > 0)) return v != v ? infinity | 1 : 0;
    return bits_of(v) == 0x7f800000 ? infinity : to_small_float(v, fraction, infinity - 1);
}

PL_FUNCTION pl_rgba complete(int f, pl_rgba v) {
    return {v.r, is(f, has_green) ? v.g : 0, is(f, has_blue) ? v.b : 0, is(f, has_alpha) ? v.a : 1};
}

// Bits to stored values, and back.
PL_FUNCTION pl_rgba decode(int f, pl_bits texel) {
    codes c = split(element_bytes(f), texel);
    pl_u32 w = texel.word[0];
    pl_rgba v;
    if (is(f, unorm8)) v = from_unorm(is(f, blue_first) ? codes{c.b, c.g, c.r, c.a} : c, 255, 255);
    else if (is(f, float16)) v = {from_half(c.r), from_half(c.g), from_half(c.b), from_half(c.a)};
    else if (is(f, float32)) v = {float_of(c.r), float_of(c.g), float_of(c.b), float_of(c.a)};
    else if (is(f, unorm16)) v = from_unorm(c, 65535, 65535);
    else if (is(f, snorm16)) v = {from_snorm(c.r), from_snorm(c.g), from_snorm(c.b), from_snorm(c.a)};
    else if (f == PL_RGB10A2_UNORM) v = from_unorm({w & 1023, w >> 10 & 1023, w >> 20 & 1023, w >> 30}, 1023, 3);
    else if (f == PL_RG11B10_FLOAT)
        v = {from_half(w << 4 & 0x7ff0), from_half(w >> 7 & 0x7ff0), from_half(w >> 22 << 5), 1};
    else v = {f == PL_R32_UINT ? (float)w : (float)(w & 0xffffff) / 16777215, 0, 0, 1};
    return complete(f, v);
}

PL_FUNCTION pl_bits encode(int f, pl_rgba v) {
    codes c = {0, 0, 0, 0};
    if (is(f, unorm8)) c = to_unorm(is(f, blue_first) ? pl_rgba{v.b, v.g, v.r, v.a} : v, 255, 255);
    else if (is(f, float16)) c = {to_half(v.r), to_half(v.g), to_half(v.b), to_half(v.a)};
    else if (is(f, float32)) c = {bits_of(v.r), bits_of(v.g), bits_of(v.b), bits_of(v.a)};
    else if (is(f, unorm16)) c = to_unorm(v, 65535, 65535);
    else if (is(f, snorm16)) c = {to_snorm(v.r), to_snorm(v.g), to_snorm(v.b), to_snorm(v.a)};
    else if (f == PL_RGB10A2_UNORM) c = to_unorm(v, 1023, 3), c.r |= c.g << 10 | c.b << 20 | c.a << 30;
    else if (f == PL_RG11B10_FLOAT)
        c.r = to_unsigned_float(v.r, 6) | to_unsigned_float(v.g, 6) << 11 | to_unsigned_float(v.b, 5) << 22;
    else if (f == PL_R32_UINT) c.r = v.r >= 4294967296.0f ? ~0u : v.r > 0 ? (pl_u32)nearest(v.r) : 0;
    else c.r = (pl_u32)((double)clamped(v.r, 0.0f, 1.0f) * 16777215 + 0.5);
    int count = elements(f);
    return join(element_bytes(f), {c.r, count > 1 ? c.g : 0, count > 2 ? c.b : 0, count > 2 ? c.a : 0});
}

// Between stored values and a shader's.
#ifdef PLANELINK_CPU_H
// A CPU's power function is slow, and there are only 256 stored values.
static const struct srgb_table {
    float linear[256];
    srgb_table() { for (int code = 0; code < 256; ++code) linear[code] = from_srgb(ratio(code, 255)); }
} srgb_values;
static inline float from_stored_srgb(float v) { return srgb_values.linear[(int)(v * 255 + 0.5f)]; }
#else
PL_FUNCTION float from_stored_srgb(float v) { return from_srgb(v); }
#endif
PL_FUNCTION pl_rgba to_shader(int f, pl_rgba v) {
    return is(f, srgb) ? pl_rgba{from_stored_srgb(v.r), from_stored_srgb(v.g), from_stored_srgb(v.b), v.a} : v;
}
PL_FUNCTION pl_rgba to_stored(int f, pl_rgba v) {
    return is(f, srgb) ? pl_rgba{to_srgb(v.r), to_srgb(v.g), to_srgb(v.b), v.a} : v;
}

PL_FUNCTION pl_bits read(pl_u64 at, int size) {
    if (size == 16) {
        words all = *global<words>(at);
        return {{all.x, all.y, all.z, all.w}};
    }
    pl_u64 v = size == 8 ? *global<pl_u64>(at) : size == 4 ? *global<pl_u32>(at)
             : size == 2 ? *global<pl_u16>(at) : *global<pl_u8>(at);
    return {{(pl_u32)v, (pl_u32)(v >> 32), 0, 0}};
}

PL_FUNCTION void write(pl_u64 at, int size, pl_bits t) {
    if (size == 16) *global<words>(at) = words{t.word[0], t.word[1], t.word[2], t.word[3]};
    else if (size == 8) *global<pl_u64>(at) = t.word[0] | (pl_u64)t.word[1] << 32;
    else if (size == 4) *global<pl_u32>(at) = t.word[0];
    else if (size == 2) *global<pl_u16>(at) = (pl_u16)t.word[0];
    else *global<pl_u8>(at) = (pl_u8)t.word[0];
}

PL_FUNCTION pl_u64 locate(const pl_plane& p, int x, int y, int size) {
    return p.address + (pl_u64)(pl_u32)y * p.pitch + (pl_u64)(pl_u32)x * (pl_u32)size;
}

PL_FUNCTION pl_bits read_linear(const pl_plane& p, int f, int x, int y) {
    int size = element_bytes(f), count = elements(f);
    if (count == 1 || !p.channel_stride) return read(locate(p, x, y, size * count), size * count);
    pl_u64 at = locate(p, x, y, size), next = p.channel_stride;
    codes c = {read(at, size).word[0], read(at + next, size).word[0], 0, 0};
    if (count > 2) c.b = read(at + 2 * next, size).word[0], c.a = read(at + 3 * next, size).word[0];
    return join(size, c);
}

PL_FUNCTION void write_linear(const pl_plane& p, int f, int x, int y, pl_bits texel) {
    int size = element_bytes(f), count = elements(f);
    if (count == 1 || !p.channel_stride) return write(locate(p, x, y, size * count), size * count, texel);
    pl_u64 at = locate(p, x, y, size), next = p.channel_stride;
    codes c = split(size, texel);
    write(at, size, {{c.r, 0, 0, 0}}), write(at + next, size, {{c.g, 0, 0, 0}});
    if (count > 2) write(at + 2 * next, size, {{c.b, 0, 0, 0}}), write(at + 3 * next, size, {{c.a, 0, 0, 0}});
}

#ifndef PL_LINEAR_ONLY
// Surface instructions take x in bytes. They are volatile to keep their order when a plane is changed in place.
PL_FUNCTION pl_bits read_surface(const pl_plane& p, int size, int x, int y) {
    pl_u32 a = 0, b = 0, c = 0, d = 0;
    pl_u16 narrow;
#define PL_AT "l"(p.surface), "r"((p.x + x) * size), "r"(p.y + y)
    if (size == 16) asm volatile("suld.b.2d.v4.b32.zero {%0, %1, %2, %3}, [%4, {%5, %6}];"
                                 : "=r"(a), "=r"(b), "=r"(c), "=r"(d) : PL_AT);
    else if (size == 8) asm volatile("suld.b.2d.v2.b32.zero {%0, %1}, [%2, {%3, %4}];" : "=r"(a), "=r"(b) : PL_AT);
    else if (size == 4) asm volatile("suld.b.2d.b32.zero {%0}, [%1, {%2, %3}];" : "=r"(a) : PL_AT);
    else {
        if (size == 2) asm volatile("suld.b.2d.b16.zero {%0}, [%1, {%2, %3}];" : "=h"(narrow) : PL_AT);
        else asm volatile("suld.b.2d.b8.zero {%0}, [%1, {%2, %3}];" : "=h"(narrow) : PL_AT);
        a = size == 2 ? narrow : narrow & 0xff;
    }
    return {{a, b, c, d}};
}

PL_FUNCTION void write_surface(const pl_plane& p, int size, int x, int y, pl_bits t) {
    pl_u32 a = t.word[0], b = t.word[1], c = t.word[2], d = t.word[3];
    if (size == 16) asm volatile("sust.b.2d.v4.b32.zero [%0, {%1, %2}], {%3, %4, %5, %6};"
                                 : : PL_AT, "r"(a), "r"(b), "r"(c), "r"(d));
    else if (size == 8) asm volatile("sust.b.2d.v2.b32.zero [%0, {%1, %2}], {%3, %4};" : : PL_AT, "r"(a), "r"(b));
    else if (size == 4) asm volatile("sust.b.2d.b32.zero [%0, {%1, %2}], {%3};" : : PL_AT, "r"(a));
    else if (size == 2) asm volatile("sust.b.2d.b16.zero [%0, {%1, %2}], {%3};" : : PL_AT, "h"((pl_u16)a));
    else asm volatile("sust.b.2d.b8.zero [%0, {%1, %2}], {%3};" : : PL_AT, "h"((pl_u16)a));
#undef PL_AT
}

// A fetch by integer coordinates. The hardware decodes and swizzles, as it does for a shader.
#define PL_AT "l"(p.texture), "r"(p.x + x), "r"(p.y + y)
PL_FUNCTION pl_u32 fetch_uint(const pl_plane& p, int x, int y) {
    codes c;
    asm("tex.2d.v4.u32.s32 {%0, %1, %2, %3}, [%4, {%5, %6}];" : "=r"(c.r), "=r"(c.g), "=r"(c.b), "=r"(c.a) : PL_AT);
    return c.r;
}
PL_FUNCTION pl_rgba fetch(const pl_plane& p, int f, int x, int y) {
    if (f == PL_R32_UINT) return {(float)fetch_uint(p, x, y), 0, 0, 1};
    pl_rgba v;
    asm("tex.2d.v4.f32.s32 {%0, %1, %2, %3}, [%4, {%5, %6}];" : "=f"(v.r), "=f"(v.g), "=f"(v.b), "=f"(v.a) : PL_AT);
    return complete(f, v);
}
#undef PL_AT
#endif

// One texel of a plane, with all that is known of it at compile time folded in.
template <int Format, int Memory> struct place {
    const pl_plane& p;
    int f, memory, x, y;

    PL_FUNCTION place(const pl_plane& plane, int column, int row)
        : p(plane), f(Format == PL_ANY ? plane.format : Format), memory(Memory == PL_ANY ? plane.memory : Memory),
          x(clamped(column, 0, plane.width - 1)), y(clamped(row, 0, plane.height - 1)) {}

    // Not for a texture.
    PL_FUNCTION pl_bits raw() const {
#ifndef PL_LINEAR_ONLY
        if (memory == PL_SURFACE) return read_surface(p, texel_bytes(f), x, y);
#endif
        return read_linear(p, f, x, y);
    }
};

}  // namespace pl_detail

// Each function below may be given the plane's format, and then its memory, as template arguments:
// pl_load<PL_RGBA16_FLOAT>(plane, x, y). They must be true of the plane, and they remove the run-time choice.
//
// Coordinates count from the used rectangle's corner. Loads outside it are clamped, and stores are dropped.

PL_FUNCTION bool pl_contains(const pl_plane& plane, int x, int y) {
    return (pl_u32)x < (pl_u32)plane.width && (pl_u32)y < (pl_u32)plane.height;
}

// The raw texel. A texture gives only values, so its bits are encoded anew, and NaN payloads may change.
template <int Format = PL_ANY, int Memory = PL_ANY>
PL_FUNCTION pl_bits pl_load_bits(const pl_plane& plane, int x, int y) {
    pl_detail::place<Format, Memory> at(plane, x, y);
#ifndef PL_LINEAR_ONLY
    if (at.memory == PL_TEXTURE) {
        if (at.f == PL_R32_UINT) return {{pl_detail::fetch_uint(plane, at.x, at.y), 0, 0, 0}};
        return pl_detail::encode(at.f, pl_detail::to_stored(at.f, pl_detail::fetch(plane, at.f, at.x, at.y)));
    }
#endif
    return at.raw();
}

// RGBA as stored: as pl_load, but without the sRGB curve.
template <int Format = PL_ANY, int Memory = PL_ANY>
PL_FUNCTION pl_rgba pl_load_stored(const pl_plane& plane, int x, int y) {
    pl_detail::place<Format, Memory> at(plane, x, y);
#ifndef PL_LINEAR_ONLY
    if (at.memory == PL_TEXTURE) {
        pl_rgba value = pl_detail::fetch(plane, at.f, at.x, at.y);
        if (!pl_detail::is(at.f, pl_detail::srgb)) return value;
        return pl_detail::from_unorm(pl_detail::to_unorm(pl_detail::to_stored(at.f, value), 255, 255), 255, 255);
    }
#endif
    return pl_detail::decode(at.f, at.raw());
}

// RGBA as a shader reads it: sRGB decoded, BGRA reordered, missing channels 0, 0, 1, and R32 uint as its number.
template <int Format = PL_ANY, int Memory = PL_ANY>
PL_FUNCTION pl_rgba pl_load(const pl_plane& plane, int x, int y) {
    pl_detail::place<Format, Memory> at(plane, x, y);
#ifndef PL_LINEAR_ONLY
    if (at.memory == PL_TEXTURE) return pl_detail::fetch(plane, at.f, at.x, at.y);
#endif
    return pl_detail::to_shader(at.f, pl_detail::decode(at.f, at.raw()));
}

template <int Format = PL_ANY, int Memory = PL_ANY>
PL_FUNCTION void pl_store_bits(const pl_plane& plane, int x, int y, pl_bits texel) {
    if (!pl_contains(plane, x, y)) return;
    pl_detail::place<Format, Memory> at(plane, x, y);
#ifndef PL_LINEAR_ONLY
    if (at.memory == PL_SURFACE) pl_detail::write_surface(plane, pl_detail::texel_bytes(at.f), x, y, texel);
#endif
    if (at.memory == PL_LINEAR) pl_detail::write_linear(plane, at.f, x, y, texel);
}

// As pl_store, but without the sRGB curve.
template <int Format = PL_ANY, int Memory = PL_ANY>
PL_FUNCTION void pl_store_stored(const pl_plane& plane, int x, int y, pl_rgba value) {
    pl_store_bits<Format, Memory>(plane, x, y, pl_detail::encode(Format == PL_ANY ? plane.format : Format, value));
}

// Writes RGBA as a shader does: rounded to nearest, and for a normalised format clamped, with NaN as 0.
template <int Format = PL_ANY, int Memory = PL_ANY>
PL_FUNCTION void pl_store(const pl_plane& plane, int x, int y, pl_rgba value) {
    pl_store_stored<Format, Memory>(plane, x, y, pl_detail::to_stored(Format == PL_ANY ? plane.format : Format, value));
}

// A bilinear sample of pl_load's values, where u and v run from 0 to 1 across the used rectangle. It is made of four
// loads, because hardware filters with 8-bit weights and would differ from route to route.
template <int Format = PL_ANY, int Memory = PL_ANY>
PL_FUNCTION pl_rgba pl_sample(const pl_plane& plane, float u, float v) {
    using pl_detail::clamped;
    float across = clamped(u * (float)plane.width - 0.5f, 0.0f, (float)(plane.width - 1));
    float down = clamped(v * (float)plane.height - 0.5f, 0.0f, (float)(plane.height - 1));
    float s = across - pl_detail::below(across), t = down - pl_detail::below(down);
    int x = (int)across, y = (int)down;
    // A neighbour with no weight is not read, so that an infinity or a NaN there stays there.
    int right = x + (s > 0), next = y + (t > 0);
    pl_rgba top = pl_load<Format, Memory>(plane, x, y), bottom = pl_load<Format, Memory>(plane, x, next);
    pl_rgba top_right = pl_load<Format, Memory>(plane, right, y), corner = pl_load<Format, Memory>(plane, right, next);
    if (s > 0) top = top * (1 - s) + top_right * s, bottom = bottom * (1 - s) + corner * s;
    return t > 0 ? top * (1 - t) + bottom * t : top;
}

namespace pl_detail {

// A hash table of a frame's values, as floats. A name's slot is its key's, or the next free one.
struct value_table {
    struct { pl_u32 key; pl_u16 first, count; } slots[32];
    float numbers[256];
};

template <int Length> PL_FUNCTION pl_u32 key_of(const char (&name)[Length]) {
    pl_u32 key = 2166136261u;
#ifndef PL_TARGET_HOST
#pragma unroll
#elif defined(__GNUC__)
#pragma GCC unroll 64
#endif
    for (int at = 0; at < Length - 1; ++at) key = (key ^ (pl_u8)name[at]) * 16777619u;
    return key;
}

}  // namespace pl_detail

// A frame's number, its time and its values, passed to a kernel by value.
struct pl_frame {
    pl_u32 number;  // From 0.
    float time;     // The value named "time", or 0.
    pl_u32 reserved[2];
#ifdef PLANELINK_CPU_H
    // A CPU would copy the whole table for each thread.
    const pl_detail::value_table& values;
#else
    pl_detail::value_table values;
#endif
};

// One number of the value `name`, counted row by row, or `fallback` if the frame has no such number.
template <int Length>
PL_FUNCTION float pl_value_at(const pl_frame& frame, const char (&name)[Length], int index, float fallback = 0) {
    pl_u32 key = pl_detail::key_of(name);
#ifndef PL_TARGET_HOST
#pragma unroll 1
#endif
    for (pl_u32 tried = 0; tried < 32; ++tried) {
        pl_u32 slot = (key + tried) % 32, count = frame.values.slots[slot].count;
        if (count == 0) break;
        if (frame.values.slots[slot].key != key) continue;
        return (pl_u32)index < count ? frame.values.numbers[frame.values.slots[slot].first + index] : fallback;
    }
    return fallback;
}

// The first number of the value `name`, or `fallback`.
template <int Length> PL_FUNCTION float pl_value(const pl_frame& frame, const char (&name)[Length], float fallback = 0) {
    return pl_value_at(frame, name, 0, fallback);
}

#endif
