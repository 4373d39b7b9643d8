// also generate: linear amd
#include "planelink_kernel.h"

PL_KERNEL void invert(pl_plane picture) {
    int x = pl_thread_x(), y = pl_thread_y();
    pl_rgba colour = pl_load(picture, x, y);
    pl_store(picture, x, y, {1 - colour.r, 1 - colour.g, 1 - colour.b, colour.a});
}
