// The kernels of the fault and soak tests in crates/planelink/tests/faults.
// also generate: linear amd
#include "planelink_kernel.h"

// Its top bit is clear. scene.rs has the same function.
PL_FUNCTION pl_u32 pattern(pl_u32 x, pl_u32 y, pl_u32 step) {
    pl_u32 word = (x * 0x2545f491u ^ y * 0x9e3779b9u) + step * 0x61c88647u;
    return (word ^ word >> 16) & 0x7fffffffu;
}

// Turns the pattern of one step into that of the next. A wrong texel becomes the step's number with the top bit set,
// and stays so, which lets the last of a long chain of frames vouch for all of them.
PL_KERNEL void advance(pl_plane in, pl_plane out, pl_u32 step) {
    int x = pl_thread_x(), y = pl_thread_y();
    if (!pl_contains(out, x, y)) return;
    pl_u32 seen = pl_load_bits<PL_R32_UINT>(in, x, y).word[0];
    pl_u32 next = seen == pattern(x, y, step) ? pattern(x, y, step + 1) : seen >> 31 ? seen : step | 0x80000000u;
    pl_store_bits<PL_R32_UINT>(out, x, y, {{next, 0, 0, 0}});
}

// On NVIDIA's GPUs, faults or spins for at most two seconds. The stand-in drivers are told to do either instead.
PL_KERNEL void misbehave(pl_u32 trap, pl_u32 milliseconds) {
#if defined(PL_TARGET_NVIDIA)
    // A `trap` instruction would not do: an inline kernel can run on past it.
    if (trap) asm volatile("st.global.u32 [%0], %1;" ::"l"(8ull), "r"(trap));
    pl_u64 start, now, nanoseconds = (milliseconds < 2000 ? milliseconds : 2000) * 1000000ull;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    while (now - start < nanoseconds);
#endif
}
