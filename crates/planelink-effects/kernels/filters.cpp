// filters.cu for the CPU back end.
#include "planelink_cpu.h"

namespace {
#include "filters.cu"
}

PL_CPU_MODULE(planelink_effects_0_1_filters, PL_CPU_KERNEL(sharpen), PL_CPU_KERNEL(edge_upscale))
