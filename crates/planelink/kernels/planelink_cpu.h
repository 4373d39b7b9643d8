// Builds a kernel's source for planelink's CPU back end. SPDX-License-Identifier: MIT OR Apache-2.0
//
// Link::compile does that by itself. To do it ahead of time, compile a file like this as C++17, with contraction and
// strict aliasing off, and give the address of `effects` to Builds::cpu:
//
//     #include "planelink_cpu.h"
//     #include "effects.cu"
//     PL_CPU_MODULE(effects, PL_CPU_KERNEL(blur), PL_CPU_KERNEL(sharpen))
#ifndef PLANELINK_CPU_H
#define PLANELINK_CPU_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#include <type_traits>
#include <utility>

#ifndef PL_KERNEL
#define PL_KERNEL static
#endif
#include "planelink_kernel.h"

namespace pl_cpu {

// These four are read by the library.
struct parameter { pl_u32 offset, size; };
// The threads that one call runs, from `first` up to `end` along x and y.
struct part { pl_u32 grid[3], block[3]; int first[2], end[2], z; };
struct kernel {
    const char* name;
    const parameter* parameters;
    pl_u32 parameter_count;
    void (*run)(const char* arguments, const part* threads);
};
struct table { pl_u32 version, kernel_count; const kernel* kernels; };

inline const part*& current_part() {
    static thread_local const part* current;
    return current;
}

// How a parameter lies among the packed arguments, which is as on a GPU.
template <class T> struct packed {
    static constexpr pl_u32 size = sizeof(T), alignment = alignof(T);
    static T read(const char* bytes) {
        union Storage { T value; Storage() {} } storage;
        memcpy((void*)&storage.value, bytes, sizeof(T));
        return storage.value;
    }
};
template <> struct packed<pl_frame> {
    static constexpr pl_u32 size = 16 + sizeof(pl_detail::value_table), alignment = 4;
    static pl_frame read(const char* bytes) {
        return {packed<pl_u32>::read(bytes), packed<float>::read(bytes + 4), {}, *(const pl_detail::value_table*)(bytes + 16)};
    }
};

// The format that all planes have and none is planar in, or PL_ANY. It is 0 until one has been seen.
template <class T> inline void agree(int&, const T&) {}
inline void agree(int& format, const pl_plane& plane) {
    format = !plane.channel_stride && (format == 0 || format == plane.format) ? plane.format : (int)PL_ANY;
}

// Restates what is known of a plane as constants, so that the compiler removes each access's run-time choice.
template <int Format, class T> inline const T& known(const T& argument) { return argument; }
template <int Format> inline pl_plane known(const pl_plane& argument) {
    pl_plane plane = argument;
    plane.memory = PL_LINEAR;
    if (Format != PL_ANY) plane.format = (pl_u16)Format, plane.channel_stride = 0;
    return plane;
}

#ifdef __GNUC__
#define PL_CPU_WHOLE __attribute__((flatten, noinline))
#else
#define PL_CPU_WHOLE
#endif

template <auto Kernel> struct entry;
template <class... Parameters, void (*Kernel)(Parameters...)> struct entry<Kernel> {
    struct layout { parameter all[sizeof...(Parameters) + 1]; };
    static constexpr layout lay_out() {
        const pl_u32 sizes[] = {packed<Parameters>::size..., 0}, alignments[] = {packed<Parameters>::alignment..., 1};
        layout found = {};
        for (pl_u32 at = 0, end = 0; at != sizeof...(Parameters); ++at) {
            found.all[at] = {(end + alignments[at] - 1) / alignments[at] * alignments[at], sizes[at]};
            end = found.all[at].offset + sizes[at];
        }
        return found;
    }
    static constexpr layout parameters = lay_out();

    template <int Format> PL_CPU_WHOLE static void run_threads(part threads, Parameters... arguments) {
        pl_thread& thread = pl_host_thread();
        for (int y = threads.first[1]; y < threads.end[1]; ++y) {
            for (int x = threads.first[0]; x < threads.end[0]; ++x) {
                thread = {x, y};
                Kernel(known<Format>(arguments)...);
            }
        }
    }

    static void choose(const part& threads, Parameters... arguments) {
        if constexpr ((std::is_same_v<Parameters, pl_plane> || ...)) {
            int format = 0;
            (agree(format, arguments), ...);
            if (format == PL_RGBA8_UNORM) return run_threads<PL_RGBA8_UNORM>(threads, arguments...);
            if (format == PL_RGBA16_UNORM) return run_threads<PL_RGBA16_UNORM>(threads, arguments...);
            if (format == PL_RGBA16_FLOAT) return run_threads<PL_RGBA16_FLOAT>(threads, arguments...);
            if (format == PL_RGBA32_FLOAT) return run_threads<PL_RGBA32_FLOAT>(threads, arguments...);
        }
        run_threads<PL_ANY>(threads, arguments...);
    }

    template <size_t... Index> static void unpack(const char* bytes, const part& threads, std::index_sequence<Index...>) {
        (void)bytes;
        choose(threads, packed<Parameters>::read(bytes + parameters.all[Index].offset)...);
    }

    static void run(const char* arguments, const part* threads) {
        current_part() = threads;
        unpack(arguments, *threads, std::index_sequence_for<Parameters...>());
    }

    static constexpr kernel named(const char* name) { return {name, parameters.all, sizeof...(Parameters), run}; }
};

}  // namespace pl_cpu

#define PL_CPU_KERNEL(name) pl_cpu::entry<name>::named(#name)
#define PL_CPU_MODULE(symbol, ...)                                    \
    static constexpr pl_cpu::kernel symbol##_kernels[] = {__VA_ARGS__}; \
    extern "C" const pl_cpu::table symbol = {1, sizeof symbol##_kernels / sizeof(pl_cpu::kernel), symbol##_kernels};

// What CUDA's compiler gives every source, as far as one thread needs no other.
#ifndef __global__
#define __global__
#endif
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __launch_bounds__(...)
#define __align__(bytes) alignas(bytes)
#ifndef __forceinline__
#define __forceinline__ inline
#endif

#define PL_VECTORS(name, T)                                                                     \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };                                          \
    struct name##3 { T x, y, z; };                                                              \
    struct alignas(sizeof(T) > 4 ? 16 : 4 * sizeof(T)) name##4 { T x, y, z, w; };               \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; }                                  \
    inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }                          \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
PL_VECTORS(char, signed char) PL_VECTORS(uchar, pl_u8) PL_VECTORS(short, short) PL_VECTORS(ushort, pl_u16)
PL_VECTORS(int, int) PL_VECTORS(uint, pl_u32) PL_VECTORS(float, float) PL_VECTORS(double, double)
#undef PL_VECTORS
typedef uint3 dim3;

namespace pl_cpu {
inline uint3 of(const pl_u32 (&sides)[3]) { return {sides[0], sides[1], sides[2]}; }
inline uint3 block_index() {
    const part& p = *current_part();
    return {pl_thread_x() / p.block[0], pl_thread_y() / p.block[1], p.z / p.block[2]};
}
inline uint3 thread_index() {
    const part& p = *current_part();
    return {pl_thread_x() % p.block[0], pl_thread_y() % p.block[1], p.z % p.block[2]};
}
}  // namespace pl_cpu
#define threadIdx (pl_cpu::thread_index())
#define blockIdx (pl_cpu::block_index())
#define blockDim (pl_cpu::of(pl_cpu::current_part()->block))
#define gridDim (pl_cpu::of(pl_cpu::current_part()->grid))

// As in CUDA, a NaN loses to a number.
#define PL_NUMBERS template <class A, class B, class T = std::enable_if_t<std::is_arithmetic_v<A>, decltype(A() + B())>>
PL_NUMBERS inline T min(A a, B b) { return (T)a < (T)b || b != b ? (T)a : (T)b; }
PL_NUMBERS inline T max(A a, B b) { return (T)a > (T)b || b != b ? (T)a : (T)b; }
#undef PL_NUMBERS

// These are macros because a C library may declare the same names in its own way.
#define rsqrtf(v) (1 / sqrtf(v))
#define sinpif(v) ((float)sin(3.14159265358979323846 * (v)))
#define cospif(v) ((float)cos(3.14159265358979323846 * (v)))
#define __sinf sinf
#define __cosf cosf
#define __tanf tanf
#define __expf expf
#define __logf logf
#define __log2f log2f
#define __powf powf
#define __fmaf_rn fmaf
#define __float_as_uint pl_detail::bits_of
#define __uint_as_float pl_detail::float_of
inline float __saturatef(float v) { return pl_detail::clamped(v, 0.0f, 1.0f); }
inline float __fdividef(float a, float b) { return a / b; }
inline int __float_as_int(float v) { return (int)pl_detail::bits_of(v); }
inline float __int_as_float(int bits) { return pl_detail::float_of((pl_u32)bits); }
inline int __float2int_rn(float v) { return (int)rintf(v); }
inline int __float2int_rd(float v) { return (int)floorf(v); }
inline pl_u32 __umulhi(pl_u32 a, pl_u32 b) { return (pl_u32)((pl_u64)a * b >> 32); }
template <class T> inline T __ldg(const T* address) { return *address; }

#ifdef __GNUC__
inline int __popc(pl_u32 bits) { return __builtin_popcount(bits); }
inline int __clz(int bits) { return bits ? __builtin_clz((pl_u32)bits) : 32; }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }

namespace pl_cpu {
template <class T, class Change> inline T atomically(T* address, Change change) {
    T old, changed;
    __atomic_load(address, &old, __ATOMIC_RELAXED);
    do changed = change(old);
    while (!__atomic_compare_exchange(address, &old, &changed, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
    return old;
}
}  // namespace pl_cpu
#define PL_ATOMIC(name, result)                                                   \
    template <class T> inline T atomic##name(T* address, std::common_type_t<T> v) { \
        return pl_cpu::atomically(address, [=](T old) -> T { return (void)old, result; }); \
    }
PL_ATOMIC(Add, old + v) PL_ATOMIC(Sub, old - v) PL_ATOMIC(Min, min(old, v)) PL_ATOMIC(Max, max(old, v))
PL_ATOMIC(And, old & v) PL_ATOMIC(Or, old | v) PL_ATOMIC(Xor, old ^ v) PL_ATOMIC(Exch, v)
#undef PL_ATOMIC
template <class T> inline T atomicCAS(T* address, std::common_type_t<T> expected, std::common_type_t<T> v) {
    return pl_cpu::atomically(address, [=](T old) { return old == expected ? v : old; });
}
#endif

#endif
