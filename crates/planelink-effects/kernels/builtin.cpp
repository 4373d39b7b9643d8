// builtin.cu for the CPU back end.
#include "planelink_cpu.h"

namespace {
#include "builtin.cu"
}

PL_CPU_MODULE(planelink_effects_0_1_builtin, PL_CPU_KERNEL(copy), PL_CPU_KERNEL(upscale))
