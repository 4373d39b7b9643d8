// The layers of the models that tests build by hand. Tensors are floats, channel by channel.
// also generate: linear amd
#include "planelink_kernel.h"

// Doubles the size. Each texel is weights[0] of itself and weights[1] of the one before it both ways, times `gain`.
PL_KERNEL void enlarge_twice(const float* in, float* out, int width, int height, const float* weights, const float* gain) {
    int x = pl_thread_x(), y = pl_thread_y(), i = x / 2, j = y / 2;
    if (i >= width || j >= height) return;
    for (int channel = 0; channel < 3; ++channel) {
        const float* own = in + (channel * height + j) * width + i;
        float before = i > 0 && j > 0 ? own[-1 - width] : 0;
        out[(channel * 2 * height + y) * 2 * width + x] = (weights[0] * *own + weights[1] * before) * *gain;
    }
}

PL_KERNEL void add_to_state(const float* in, float* state, int count) {
    if (pl_thread_x() < count) state[pl_thread_x()] += in[pl_thread_x()];
}
