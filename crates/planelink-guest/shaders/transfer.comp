// Fills one image from another, of any size and order of channels. Images of one size are copied exactly.
#version 460

const int ROWS = 4;

layout(local_size_x = 32, local_size_y = 4) in;
layout(binding = 0) uniform sampler2D source;
layout(binding = 1) uniform writeonly image2D target;
layout(push_constant) uniform Options {
    bool swaps_red_and_blue;
    // The columns that are filled.
    int width;
};

void main() {
    ivec2 first = ivec2(gl_GlobalInvocationID.xy) * ivec2(1, ROWS), size = imageSize(target);
    bool is_same_size = size == textureSize(source, 0);
    // All the loads come first, so that they wait together.
    vec4 texels[ROWS];
    for (int row = 0; row < ROWS; ++row) {
        ivec2 at = min(first + ivec2(0, row), size - 1);
        texels[row] = is_same_size ? texelFetch(source, at, 0) : textureLod(source, (vec2(at) + 0.5) / vec2(size), 0);
        if (swaps_red_and_blue) texels[row] = texels[row].bgra;
    }
    for (int row = 0; row < ROWS; ++row)
        if (first.x < width && first.y + row < size.y) imageStore(target, first + ivec2(0, row), texels[row]);
}
