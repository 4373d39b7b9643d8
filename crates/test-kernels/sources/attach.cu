// Effects whose results are easy to check.
// also generate: linear amd
#include "planelink_kernel.h"

// Inverts red, and green too unless the colour space is HDR10. It multiplies blue by `gain`.
PL_KERNEL void invert_nearest(pl_plane in, pl_plane out, pl_frame frame) {
    int x = pl_thread_x(), y = pl_thread_y();
    if (!pl_contains(out, x, y)) return;
    pl_rgba c = pl_load(in, x * in.width / out.width, y * in.height / out.height);
    pl_store(out, x, y, {1 - c.r, pl_value(frame, "colour_space") == 2 ? c.g : 1 - c.g, c.b * pl_value(frame, "gain", 1), 1});
}

PL_KERNEL void do_nothing(pl_plane, pl_plane) {}

// Shows the depth and ten times the motion, and in alpha the sum of the exposure, the jitter across and the age.
PL_KERNEL void show_inputs(pl_plane in, pl_plane depth, pl_plane motion, pl_plane exposure, pl_plane out, pl_frame frame) {
    int x = pl_thread_x(), y = pl_thread_y(), i = x * in.width / out.width, j = y * in.height / out.height;
    pl_rgba moved = pl_load(motion, i, j) * 10;
    float sum = pl_load(exposure, 0, 0).r + pl_value(frame, "jitter") + pl_value(frame, "age");
    pl_store(out, x, y, {pl_load(depth, i, j).r, moved.r, moved.g, sum});
}
