// Draws the reference frame's inputs: whole numbers below 256 that depend on place, plane and frame.
#version 460
layout(local_size_x = 32, local_size_y = 8) in;
layout(binding = 0, rgba16f) uniform writeonly image2D colour;
layout(binding = 1, r32f) uniform writeonly image2D depth;
layout(binding = 2, rg16f) uniform writeonly image2D motion;
layout(push_constant) uniform Arguments { ivec2 small; ivec2 large; uint frame; };

vec4 noise(ivec2 at, uint plane) {
    uint bits = (uint(at.x) * 73856093u ^ uint(at.y) * 19349663u ^ (frame * 3u + plane) * 83492791u) * 2654435761u;
    return vec4((uvec4(bits) >> uvec4(0, 8, 16, 24)) & 255u);
}

void main() {
    ivec2 at = ivec2(gl_GlobalInvocationID.xy);
    if (all(lessThan(at, large))) imageStore(motion, at, noise(at, 2));
    if (all(lessThan(at, small))) {
        imageStore(colour, at, noise(at, 0));
        imageStore(depth, at, noise(at, 1));
    }
}
