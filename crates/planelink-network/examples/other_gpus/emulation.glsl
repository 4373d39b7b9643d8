// Subgroups of 32 and their matrices, on any driver. family.rs says where the elements lie.
#define SubgroupID int(gl_LocalInvocationIndex / 32)
#define SubgroupInvocationID int(gl_LocalInvocationIndex % 32)
shared float factors[gl_WorkGroupSize.x / 32][2][256];

SUMS no_sums() {
    SUMS sums;
    for (int i = 0; i < COUNT_Accumulator; ++i) sums[i] = 0.0hf;
    return sums;
}

SUMS coopMatMulAdd(float16_t a[COUNT_A], float16_t b[COUNT_B], SUMS sums) {
    for (int i = 0; i < COUNT_A; ++i) factors[SubgroupID][0][PLACES_A[SubgroupInvocationID * COUNT_A + i]] = a[i];
    for (int i = 0; i < COUNT_B; ++i) factors[SubgroupID][1][PLACES_B[SubgroupInvocationID * COUNT_B + i]] = b[i];
    barrier();
    [[dont_unroll]] for (int i = 0; i < COUNT_Accumulator; ++i) {
        int place = PLACES_Accumulator[SubgroupInvocationID * COUNT_Accumulator + i];
        float sum = 0.0;
        [[dont_unroll]] for (int k = 0; k < 16; ++k)
            sum += factors[SubgroupID][0][place / 16 * 16 + k] * factors[SubgroupID][1][16 * k + place % 16];
        sums[i] += float16_t(sum);
    }
    barrier();
    return sums;
}
