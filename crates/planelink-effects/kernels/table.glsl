// Looks the stored colour up in a curve for each channel, and then in a cube. src/table.rs reads them.
#version 460
#include "planelink.glsl"

layout(local_size_x = 16, local_size_y = 8) in;
layout(binding = 0) readonly restrict buffer Entries { vec4 entries[]; };
// The curve's and then the cube's. A side of 0 leaves one out.
layout(push_constant) uniform Shape { vec4 domains[4]; int sides[2]; };

// The entry before the colour, and how far the colour is from there to the next.
ivec3 find(vec3 colour, int table, out vec3 part) {
    vec3 place = (colour - domains[2 * table].rgb) / (domains[2 * table + 1].rgb - domains[2 * table].rgb);
    place = clamp(mix(place, vec3(0), isnan(place)), 0.0, 1.0) * float(sides[table] - 1);
    ivec3 before = clamp(ivec3(place), 0, sides[table] - 2);
    part = place - vec3(before);
    return before;
}

void main() {
    int x = pl_thread_x(), y = pl_thread_y();
    vec4 texel = pl_load_stored(pl_input(0), x, y);
    vec3 part;
    if (sides[0] > 0) {
        ivec3 at = find(texel.rgb, 0, part);
        for (int c = 0; c < 3; ++c) texel[c] = mix(entries[at[c]][c], entries[at[c] + 1][c], part[c]);
    }
    if (sides[1] > 0) {
        // The tetrahedron's corners are a step along the axis with the largest part, then along the next, then the last.
        ivec3 at = find(texel.rgb, 1, part), steps = ivec3(1, sides[1], sides[1] * sides[1]);
        int first = sides[0] + at.r + at.g * steps.g + at.b * steps.b, last = first + steps.r + steps.g + steps.b;
        float most = max(part.r, max(part.g, part.b)), least = min(part.r, min(part.g, part.b));
        float middle = part.r + part.g + part.b - most - least;
        int second = first + (part.r == most ? steps.r : part.g == most ? steps.g : steps.b);
        int third = last - (part.b == least ? steps.b : part.g == least ? steps.g : steps.r);
        texel.rgb = entries[first].rgb * (1.0 - most) + entries[second].rgb * (most - middle)
                  + entries[third].rgb * (middle - least) + entries[last].rgb * least;
    }
    pl_store_stored(pl_output(0), x, y, texel);
}
