// noise.comp for Direct3D 12.
RWTexture2D<float4> colour : register(u0);
RWTexture2D<float> depth : register(u1);
RWTexture2D<float2> motion : register(u2);
cbuffer Arguments : register(b0) { uint2 small; uint2 large; uint frame; };

float4 drawn(uint2 at, uint plane) {
    uint bits = (at.x * 73856093u ^ at.y * 19349663u ^ (frame * 3u + plane) * 83492791u) * 2654435761u;
    return float4((uint4(bits, bits, bits, bits) >> uint4(0, 8, 16, 24)) & 255u);
}

[numthreads(32, 8, 1)]
void main(uint3 thread : SV_DispatchThreadID) {
    uint2 at = thread.xy;
    if (all(at < large)) motion[at] = drawn(at, 2).xy;
    if (all(at < small)) {
        colour[at] = drawn(at, 0);
        depth[at] = drawn(at, 1).x;
    }
}
