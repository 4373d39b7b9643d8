// A yard of boxes under a moving camera. Every pose is a function of time, so the last frame's is known too.
//
// Scene 0 is the yard. Any other is made up from its number, with other boxes, patterns and a camera path of its own.

struct Shot {
    // Where in its pixel each sample lies, in clip space.
    jitter: vec2f,
    time: f32,
    time_before: f32,
    aspect: f32,
    scene: u32,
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

// Four numbers from 0 to 1, which are the same throughout a scene.
fn chance(thing: u32, draw: u32) -> vec4f {
    var bits = vec4u(0, 1, 2, 3) + vec4u(4 * draw + 64 * thing + 0x9e3779b9u * shot.scene);
    for (var turn = 0; turn < 3; turn++) {
        bits = (bits ^ (bits >> vec4u(15))) * 0x2c1b3c6du;
    }
    return vec4f(bits >> vec4u(8)) / 16777216;
}

// Mostly small, of either sign.
fn pace(share: vec4f) -> vec4f {
    return pow(abs(2 * share - 1), vec4f(3)) * sign(share - 0.5);
}

// One scene in eight stands still.
fn scene_time(time: f32) -> f32 {
    return select(time * (0.2 + 1.8 * chance(SKY, 0).x), 0.0, chance(SKY, 0).y < 0.125);
}

fn made_up_pose(thing: u32, time: f32) -> Pose {
    let place = chance(thing, 1);
    let shape = chance(thing, 2);
    let moves = pace(chance(thing, 3)) * scene_time(time) * f32(place.w < 0.4);
    let centre = on_ring(5 * sqrt(place.x), TAU * place.y + 0.3 * moves.x, 2.5 * place.z * place.z);
    // Most are rods and slats.
    let size = 0.008 * pow(vec3f(select(12.0, 90.0, shape.w < 0.25)), shape.xyz) + vec3f(0, shape.w * shape.y, 0);
    return Pose(centre, size, turned(TAU * shape.x + moves.y, TAU * shape.z * f32(place.w < 0.6) + moves.z));
}

fn pose_of(thing: u32, time: f32) -> Pose {
    if shot.scene != 0 && thing > SKY { return made_up_pose(thing, time); }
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
    if shot.scene != 0 {
        let start = chance(SKY, 1);
        let moves = pace(chance(SKY, 2)) * scene_time(time);
        return on_ring(6 + 4 * start.x + sin(moves.x), TAU * start.y + 0.25 * moves.y, 1 + 3.5 * start.z + 0.5 * sin(moves.z));
    }
    return on_ring(6.6, 0.7 - 0.05 * time, 2.6 + 0.2 * sin(0.3 * time));
}

// Depth is reversed, so the nearer of two values is the larger.
fn to_clip(world: vec3f, time: f32) -> vec4f {
    let eye = eye_at(time);
    var aim = vec3f(0, 0.9, 0);
    var zoom = 2.1;
    if shot.scene != 0 {
        aim = (chance(SKY, 3).xyz - vec3f(0.5, 0.1, 0.5)) * vec3f(4, 1.5, 4) + 0.6 * sin(pace(chance(SKY, 4)).xyz * scene_time(time));
        zoom = 1.8 * pow(11, chance(SKY, 3).w);
    }
    let ahead = normalize(aim - eye);
    let right = normalize(cross(ahead, vec3f(0, 1, 0)));
    let seen = (world - eye) * mat3x3f(right, cross(right, ahead), ahead);
    return vec4f(zoom * seen.x / shot.aspect, zoom * seen.y, NEAR, seen.z);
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

fn made_up_paint(thing: u32, on_face: vec2f) -> vec3f {
    let kind = chance(thing, 4);
    let at = (turned(TAU * kind.w * f32(kind.w < 0.5), 0) * vec3f(on_face.x, 0, on_face.y)).xz * 0.5 * pow(16, kind.y);
    let width = 0.03 + 0.47 * kind.z * kind.z;
    var share = 0.0;
    switch u32(6 * kind.x) {
        case 0u: { share = f32(is_line(at.x, width)); }
        case 1u: { share = f32(is_line(at.x, width) || is_line(at.y + 0.3 * sin(at.x), width)); }
        case 2u: { share = f32(length(fract(at) - 0.5) < width); }
        case 3u: { share = chance(u32(i32(floor(at.x)) * 73 + i32(floor(at.y)) * 1931), 7).x; }
        case 4u: { share = 0.5 + 0.5 * sin(5 * at.x + 3 * sin(4 * at.y)) * sin(7 * at.y + 2 * sin(3 * at.x)); }
        default: { share = f32(is_line(abs(at.x) + abs(at.y) * abs(at.y) * 0.2, width)); }
    }
    let one = chance(thing, 5);
    let other = chance(thing, 6);
    return pow(mix(mix(one.rgb, one.rrr, one.w), mix(other.rgb, other.rrr, other.w), share), vec3f(2)) * 0.9;
}

fn paint(corner: Corner) -> vec3f {
    let at = corner.on_face;
    if shot.scene != 0 { return made_up_paint(corner.thing, select(at, corner.world.xz, corner.thing == GROUND)); }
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
