// Reports which elements of each kind of matrix each thread holds. src/matrices.rs defines the capitals.
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require

layout(local_size_x = LANES) in;
// The numbers from 0 up as halves, the same as floats, and then 64 places for each kind and thread.
layout(binding = 0) buffer Contents { uint words[]; };

#define REPORT(kind, type, rows, columns, use, first, each_word) {                                    \
    coopmat<type, gl_ScopeSubgroup, rows, columns, use> matrix;                                       \
    coopMatLoad(matrix, words, first, columns / each_word, gl_CooperativeMatrixLayoutRowMajor);       \
    for (int i = 0; i < matrix.length() && i < 64; ++i)                                               \
        words[1536 + (kind * LANES + gl_SubgroupInvocationID % LANES) * 64 + i] = uint(float(matrix[i])); \
}

void main() {
    REPORT(0, float16_t, M, K, gl_MatrixUseA, 0, 2)
    REPORT(1, float16_t, K, N, gl_MatrixUseB, 0, 2)
#if HALF_SUMS
    REPORT(2, float16_t, M, N, gl_MatrixUseAccumulator, 0, 2)
#endif
#if FLOAT_SUMS
    REPORT(3, float, M, N, gl_MatrixUseAccumulator, 512, 1)
#endif
}
