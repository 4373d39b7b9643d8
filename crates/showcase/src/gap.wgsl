// The passes on either side of the gap. `noise` is the reference frame's.

struct Corner {
    @builtin(position) position: vec4f,
    @location(0) @interpolate(flat) seed: u32,
}

@vertex
fn cover(@builtin(vertex_index) vertex: u32, @builtin(instance_index) seed: u32) -> Corner {
    return Corner(vec4f(vec2f(vec2u(vertex & 1, vertex >> 1)) * 4 - 1, 0, 1), seed);
}

@fragment
fn noise(corner: Corner) -> @location(0) vec4f {
    let at = vec2u(corner.position.xy);
    let mixed = (at.x * 73856093u) ^ (at.y * 19349663u) ^ (corner.seed * 83492791u);
    return vec4f((vec4u(mixed * 2654435761u) >> vec4u(0, 8, 16, 24)) & vec4u(255));
}

struct Spots {
    count: u32,
    texels: array<vec2u>,
}

@group(0) @binding(0) var output: texture_2d<f32>;
@group(0) @binding(1) var<storage, read_write> spots: Spots;

// Keeps one texel of each frame.
@compute @workgroup_size(1)
fn keep_spot() {
    let size = textureDimensions(output);
    let texel = textureLoad(output, size - 1 - spots.count % size, 0);
    spots.texels[spots.count] = vec2u(pack2x16float(texel.xy), pack2x16float(texel.zw));
    spots.count += 1;
}
