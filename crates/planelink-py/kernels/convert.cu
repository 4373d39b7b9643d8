// Copies a picture between arrays of any strides and types. src/arrays/host.rs has the same for the CPU.
// also generate: linear amd
#include "planelink_kernel.h"

// As in src/arrays/element.rs.
enum Type { BOOL, U8, U16, U32, I8, I16, I32, I64, F16, BF16, F32, F64 };

struct Side {
    // In bytes: for a row, a column and a channel.
    long long strides[3];
    int type, channels;
    // What stands for 1.
    float one;
    int bytes;
};

PL_FUNCTION pl_u64 load(const pl_u8* at, int bytes) {
    return bytes == 1 ? *at : bytes == 2 ? *(const pl_u16*)at : bytes == 4 ? *(const pl_u32*)at : *(const pl_u64*)at;
}

PL_FUNCTION long long integer_of(pl_u64 bits, int type) {
    return type == I8 ? (signed char)bits : type == I16 ? (short)bits : type == I32 ? (int)bits : (long long)bits;
}

PL_FUNCTION float float_of(pl_u64 bits, int type) {
    if (type == F64) return (float)__builtin_bit_cast(double, bits);
    if (type == F16) return pl_detail::from_half((pl_u32)bits);
    return type < F16 ? (float)integer_of(bits, type) : pl_detail::float_of((pl_u32)bits << (type == BF16 ? 16 : 0));
}

PL_FUNCTION pl_u32 clamp_to(long long value, int type) {
    long long most = type == U8 ? 0xff : type == U16 ? 0xffff : type == U32 ? 0xffffffff : type == I16 ? 0x7fff : 0x7fffffff;
    long long least = type == I16 || type == I32 ? -most - 1 : 0;
    return (pl_u32)(value < least ? least : value > most ? most : value);
}

// The target has one of the types that textures have.
PL_FUNCTION pl_u32 bits_of(float value, int type) {
    if (type == F32) return pl_detail::bits_of(value);
    if (type == F16) return pl_detail::to_half(value);
    return value != value ? 0 : clamp_to((long long)pl_detail::nearest(pl_detail::clamped(value, -1e10f, 1e10f)), type);
}

// A single channel is grey. Any other that the source lacks is 0, or for alpha 1.
PL_KERNEL void convert_picture(const pl_u8* source, pl_u8* target, Side from, Side to, int width, int height) {
    int x = pl_thread_x(), y = pl_thread_y();
    if (x >= width || y >= height) return;
    for (int channel = 0; channel < to.channels; ++channel) {
        int taken = from.channels == 1 && channel < 3 ? 0 : channel;
        pl_u32 result;
        if (taken >= from.channels) {
            result = bits_of(channel == 3 ? to.one : 0, to.type);
        } else {
            pl_u64 bits = load(source + y * from.strides[0] + x * from.strides[1] + taken * from.strides[2], from.bytes);
            if (from.type == to.type) result = (pl_u32)bits;
            else if (from.type < F16 && to.type < F16 && from.one == to.one) result = clamp_to(integer_of(bits, from.type), to.type);
            else result = bits_of(float_of(bits, from.type) * to.one / from.one, to.type);
        }
        pl_u8* at = target + y * to.strides[0] + x * to.strides[1] + channel * to.strides[2];
        if (to.bytes == 1) *at = (pl_u8)result;
        else if (to.bytes == 2) *(pl_u16*)at = (pl_u16)result;
        else *(pl_u32*)at = result;
    }
}
