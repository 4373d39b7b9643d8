// The most that a device can do: of copying, of plain multiplications, or of those in matrices.
// src/bench/profile.rs defines the capitals.
#version 460
#extension GL_EXT_control_flow_attributes : require
#if defined(HALVES) || defined(MATRICES)
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#define NUMBER float16_t
#define PAIR f16vec2
#else
#define NUMBER float
#define PAIR vec2
#endif
#ifdef MATRICES
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#define MATRIX(rows, columns, use) coopmat<NUMBER, gl_ScopeSubgroup, rows, columns, gl_MatrixUse##use>
#endif
#define EACH(i) [[unroll]] for (int i = 0; i < 8; ++i)

layout(local_size_x = 256) in;
layout(binding = 0) buffer Words { uvec4 words[]; };

void main() {
    uint place = gl_GlobalInvocationID.x;
#if defined(COPY)
    words[words.length() / 2 + place] = words[place];
#elif defined(MATRICES)
    MATRIX(M, K, A) a;
    MATRIX(K, N, B) b;
    MATRIX(M, N, Accumulator) sums[8];
    coopMatLoad(a, words, 0, 4, gl_CooperativeMatrixLayoutRowMajor);
    coopMatLoad(b, words, 0, 4, gl_CooperativeMatrixLayoutRowMajor);
    EACH(i) sums[i] = MATRIX(M, N, Accumulator)(i);
    for (int turn = 0; turn < TURNS; ++turn) EACH(i) sums[i] = coopMatMulAdd(a, b, sums[i]);
    EACH(i) if (sums[i][0] < NUMBER(0)) words[place].x = 1;
#else
    PAIR factor = PAIR(uintBitsToFloat(words[place].xy)), sums[8];
    EACH(i) sums[i] = PAIR(i);
    for (int turn = 0; turn < TURNS; ++turn) EACH(again) EACH(i) sums[i] = fma(sums[i], factor, factor);
    EACH(i) if (sums[i].x < sums[i].y) words[place].x = 1;
#endif
}
