// The shader of `planelink probe`, which does what kernels/probe.cu does.
#version 460
#include "planelink.glsl"

layout(local_size_x = 16, local_size_y = 16) in;
layout(push_constant) uniform Frame { uint frame; };

uint pattern(uvec2 at, uint seed) {
    uint word = at.x * 0x9e3779b1u + at.y * 0x85ebca77u + seed * 0xc2b2ae3du;
    word = (word ^ word >> 15) * 0x2c1b3c6du;
    return word ^ word >> 13;
}

void main() {
    int x = pl_thread_x(), y = pl_thread_y();
    bool arrived = pl_load_bits(pl_input(0), x, y).x == pattern(uvec2(x, y), 2u * frame);
    uint answer = pattern(uvec2(x, y), 2u * frame + 1u);
    pl_store_bits(pl_output(0), x, y, uvec4(arrived ? answer : ~answer, 0, 0, 0));
}
