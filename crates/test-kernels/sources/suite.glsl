// The conformance suite's shaders. Each has the name of the kernel in suite.cu that does the same, as a macro.
#version 460
#include "planelink.glsl"
layout(local_size_x = 16, local_size_y = 8) in;

void main() {
    int x = pl_thread_x(), y = pl_thread_y();
    pl_source from = pl_input(0);
    pl_target to = pl_output(0);
#if defined(copy_bits)
    pl_store_bits(to, x, y, pl_load_bits(from, x, y));
#elif defined(copy_values)
    pl_store(to, x, y, pl_load(from, x, y));
#elif defined(resample)
    pl_store(to, x, y, pl_sample(from, (x + 0.5) / to.width, (y + 0.5) / to.height));
#elif defined(stir)
    if (pl_contains(to, x, y)) pl_store_bits(to, x, y, uvec4(pl_load_bits(from, x, y).x * 3u + x + 1000u * y, 0, 0, 0));
#endif
}
