// temporal.cu for the CPU back end.
#include "planelink_cpu.h"

namespace {
#include "temporal.cu"
}

PL_CPU_MODULE(planelink_effects_0_1_temporal, PL_CPU_KERNEL(survey), PL_CPU_KERNEL(accumulate), PL_CPU_KERNEL(accumulate_halves))
