// A yard of boxes under a moving camera. Every pose is a function of time, so the last frame's is known too.

struct Shot {
    // Where in its pixel each sample lies, in clip space.
    jitter: vec2f,
    time: f32,
    time_before: f32,
    aspect: f32,
}

@group(0) @binding(0) var<uniform> shot: Shot;

override CUBES: u32;
override POSTS: u32;

const GROUND = 0u;
const SKY = 1u;
const TOWER = 2u;
const FIRST_CUBE = 3u;
const TAU = 6.2831853;
const NEAR = 0.1;
const HAZE = vec3f(0.62, 0.72, 0.82);

struct Pose {
    centre: vec3f,
    half_size: vec3f,
    turn: mat3x3f,
}

fn turned(yaw: f32, pitch: f32) -> mat3x3f {
    return mat3x3f(cos(yaw), 0, -sin(yaw), 0, 1, 0, sin(yaw), 0, cos(yaw))
        * mat3x3f(1, 0, 0, 0, cos(pitch), sin(pitch), 0, -sin(pitch), cos(pitch));
}

fn on_ring(radius: f32, angle: f32, height: f32) -> vec3f {
    return vec3f(radius * cos(angle), height, radius * sin(angle));
}

fn pose_of(thing: u32, time: f32) -> Pose {
    switch thing {
        case GROUND: { return Pose(vec3f(0, -1, 0), vec3f(60, 1, 60), turned(0, 0)); }
        case SKY: { return Pose(vec3f(0), vec3f(59), turned(0, 0)); }
        case TOWER: { return Pose(vec3f(0, 1.3, 0), vec3f(0.7, 1.3, 0.7), turned(-0.15 * time, 0)); }
        default: {}
    }
    if thing < FIRST_CUBE + CUBES {
        let angle = TAU * f32(thing) / f32(CUBES) + 0.12 * time;
        let centre = on_ring(3, angle, 0.95 + 0.2 * sin(3 * angle));
        return Pose(centre, vec3f(0.42), turned(angle + 0.25 * time, 2 * angle));
    }
    let angle = TAU * f32(thing) / f32(POSTS);
    return Pose(on_ring(8, angle, 1), vec3f(0.035, 1, 0.035), turned(-angle, 0.25));
}

fn eye_at(time: f32) -> vec3f {
    return on_ring(6.6, 0.7 - 0.05 * time, 2.6 + 0.2 * sin(0.3 * time));
}

// Depth is reversed, so the nearer of two values is the larger.
fn to_clip(world: vec3f, time: f32) -> vec4f {
    let eye = eye_at(time);
    let ahead = normalize(vec3f(0, 0.9, 0) - eye);
    let right = normalize(cross(ahead, vec3f(0, 1, 0)));
    let seen = (world - eye) * mat3x3f(right, cross(right, ahead), ahead);
    return vec4f(2.1 * seen.x / shot.aspect, 2.1 * seen.y, NEAR, seen.z);
}

struct Corner {
    @builtin(position) position: vec4f,
    @location(0) now: vec4f,
    @location(1) before: vec4f,
    @location(2) world: vec3f,
    @location(3) on_face: vec2f,
    @location(4) @interpolate(flat) normal: vec3f,
    @location(5) @interpolate(flat) thing: u32,
}

@vertex
fn corner(@builtin(vertex_index) vertex: u32, @builtin(instance_index) thing: u32) -> Corner {
    // Each face is two triangles, and these masks hold a bit of each of their six corners.
    let face = vertex / 6;
    let on_face = vec2f((vec2u(0x32, 0x2c) >> vec2u(vertex % 6)) & vec2u(1)) * 2 - 1;
    let outward = f32(face / 3) * 2 - 1;
    var local = vec3f(on_face, outward);
    var normal = vec3f(0, 0, outward);
    if face % 3 == 1 { local = local.xzy; normal = normal.xzy; }
    if face % 3 == 2 { local = local.zyx; normal = normal.zyx; }

    let pose = pose_of(thing, shot.time);
    let before = pose_of(thing, shot.time_before);
    let world = pose.centre + pose.turn * (local * pose.half_size);
    let now = to_clip(world, shot.time);
    let was = to_clip(before.centre + before.turn * (local * before.half_size), shot.time_before);
    return Corner(now - vec4f(shot.jitter * now.w, 0, 0), now, was, world, on_face, pose.turn * normal, thing);
}

fn is_line(at: f32, width: f32) -> bool {
    return fract(at) < width;
}

fn paint(corner: Corner) -> vec3f {
    let at = corner.on_face;
    if corner.thing == GROUND {
        let tile = corner.world.xz * 1.5;
        let dark = is_line((floor(tile.x) + floor(tile.y)) / 2, 0.25);
        let joint = is_line(tile.x, 0.04) || is_line(tile.y, 0.04);
        return select(select(vec3f(0.52, 0.47, 0.40), vec3f(0.22, 0.25, 0.28), dark), vec3f(0.06), joint);
    }
    if corner.thing == TOWER {
        let row = at.y * 11;
        let mortar = is_line(row, 0.14) || is_line(at.x * 3 + floor(row) / 2, 0.07);
        return select(vec3f(0.50, 0.14, 0.08), vec3f(0.78, 0.74, 0.66), mortar);
    }
    if corner.thing < FIRST_CUBE + CUBES {
        let hue = 0.42 + 0.38 * cos(TAU * (f32(corner.thing) / f32(CUBES) + vec3f(0, 0.33, 0.67)));
        let ring = is_line(length(at) * 5, 0.3);
        return select(select(hue, vec3f(0.9), ring), vec3f(0.03), max(abs(at.x), abs(at.y)) > 0.9);
    }
    return vec3f(0.04, 0.05, 0.06);
}

struct Targets {
    @location(0) colour: vec4f,
    // From here to where this point was in the last frame, as a fraction of the picture, without the jitter.
    @location(1) motion: vec2f,
}

@fragment
fn shade(corner: Corner) -> Targets {
    let ray = corner.world - eye_at(shot.time);
    let light = 0.45 + 0.65 * max(dot(corner.normal, normalize(vec3f(0.6, 0.7, 0.1))), 0);
    var colour = mix(paint(corner) * light, HAZE, smoothstep(8, 36, length(ray)));
    if corner.thing == SKY {
        colour = mix(HAZE, vec3f(0.20, 0.38, 0.75), smoothstep(0, 0.3, normalize(ray).y));
    }
    let moved = corner.before.xy / corner.before.w - corner.now.xy / corner.now.w;
    return Targets(vec4f(colour, 1), moved * vec2f(0.5, -0.5));
}
