// The reference frame's shader, which does what kernels/reference.cu does.
#version 460
#include "planelink.glsl"

layout(local_size_x = 16, local_size_y = 16) in;
// A thread has several rows, so that their loads wait together. src/frame.rs has the same number.
const int ROWS = 4;

void main() {
    int x = pl_thread_x(), top = int(gl_WorkGroupID.y * gl_WorkGroupSize.y) * ROWS + int(gl_LocalInvocationID.y);
    vec4 shaded[ROWS];
    for (int row = 0; row < ROWS; ++row) {
        int y = top + row * int(gl_WorkGroupSize.y);
        vec2 motion = pl_load(pl_input(2), x, y).rg;
        shaded[row] = pl_load(pl_input(0), x / 3, y / 3) + vec4(motion, pl_load(pl_input(1), x / 3, y / 3).rr);
    }
    for (int row = 0; row < ROWS; ++row) pl_store(pl_output(0), x, top + row * int(gl_WorkGroupSize.y), shaded[row]);
}
