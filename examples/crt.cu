// The look of a picture tube: a curved screen, scan lines, stripes of phosphor, and dark corners.
//
//   planelink attach --kernel examples/crt.cu:crt --set strength=0.6 -- vkcube
#include "planelink_kernel.h"

PL_KERNEL void crt(pl_plane in, pl_plane out, pl_frame frame) {
    int x = pl_thread_x(), y = pl_thread_y();
    if (!pl_contains(out, x, y)) return;
    float strength = pl_value(frame, "strength", 0.5f);
    float u = (2 * x + 1.0f) / out.width - 1, v = (2 * y + 1.0f) / out.height - 1;
    float bulge = 1 + 0.12f * strength * (u * u + v * v - 1);
    u *= bulge, v *= bulge;
    pl_rgba c = pl_load(in, (int)((u + 1) / 2 * in.width), (int)((v + 1) / 2 * in.height));

    float edge = u * u < 1 && v * v < 1 ? 1 - strength * (u * u * u * u + v * v * v * v) / 2 : 0;
    float light = edge * (y % 4 == 3 ? 1 - strength : 1 + strength / 2), dim = 1 - strength / 3;
    pl_store(out, x, y, {c.r * light * (x % 3 == 0 ? 1 : dim), c.g * light * (x % 3 == 1 ? 1 : dim),
                         c.b * light * (x % 3 == 2 ? 1 : dim), c.a});
}
