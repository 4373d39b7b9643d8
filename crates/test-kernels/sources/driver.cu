// The kernels of planelink-driver's tests.
// also generate: linear amd
#include "planelink_kernel.h"

struct alignas(16) Wide {
    pl_u32 words[8];
};

// Its arguments need padding of every size.
PL_KERNEL void mixed(pl_u8 byte, pl_u32* out, pl_u16 half, Wide wide, pl_u32 word) {
    out[0] = byte, out[1] = half, out[2] = wide.words[0], out[3] = wide.words[7], out[4] = word;
}

// Reverses `count` words through dynamic shared memory, in one thread.
PL_KERNEL void reverse(pl_u32* words, pl_u32 count) {
    extern __attribute__((shared)) pl_u32 held[];
    for (pl_u32 i = 0; i < count; ++i) held[i] = words[i];
    for (pl_u32 i = 0; i < count; ++i) words[i] = held[count - 1 - i];
}

PL_KERNEL void nothing() {}
