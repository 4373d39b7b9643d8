// A program's fills and copies of scratch memory. src/compute/cpu/steps.rs has the same for the CPU.
// They are kernels because inline a transfer would need a barrier that costs twice as much.
// also generate: linear amd
#include "planelink_kernel.h"

struct alignas(16) Chunk {
    pl_u32 words[4];
};

// The bytes of a range that a thread has: those of one aligned chunk of memory.
struct Share {
    pl_u64 first, end;
};

PL_FUNCTION Share share_of(const pl_u8* range, pl_u64 bytes) {
    pl_u64 before = (pl_u64)range % 16, first = (pl_u64)pl_thread_x() * 16, end = first + 16 - before;
    return {first < before ? 0 : first - before, end < bytes ? end : bytes};
}

// The pattern's low byte comes first.
PL_KERNEL void fill_bytes(pl_u8* to, pl_u64 bytes, pl_u32 pattern) {
    Share own = share_of(to, bytes);
    if (own.first + 16 == own.end) {
        pl_u32 word = (pl_u32)((pattern | (pl_u64)pattern << 32) >> own.first % 4 * 8);
        *(Chunk*)(to + own.first) = {{word, word, word, word}};
    } else {
        for (pl_u64 at = own.first; at < own.end; ++at) to[at] = (pl_u8)(pattern >> at % 4 * 8);
    }
}

PL_KERNEL void copy_bytes(const pl_u8* from, pl_u8* to, pl_u64 bytes) {
    Share own = share_of(to, bytes);
    pl_u64 misaligned = own.first + 16 == own.end ? (pl_u64)(from + own.first) % 16 : 1;
    if (misaligned == 0) {
        *(Chunk*)(to + own.first) = *(const Chunk*)(from + own.first);
    } else if (misaligned % 4 == 0) {
        const pl_u32* words = (const pl_u32*)(from + own.first);
        *(Chunk*)(to + own.first) = {{words[0], words[1], words[2], words[3]}};
    } else {
        for (pl_u64 at = own.first; at < own.end; ++at) to[at] = from[at];
    }
}

struct Words {
    pl_u32 all[32];
};

PL_KERNEL void store_words(pl_u32* to, Words words, pl_u32 count) {
    if ((pl_u32)pl_thread_x() < count) to[pl_thread_x()] = words.all[pl_thread_x()];
}
