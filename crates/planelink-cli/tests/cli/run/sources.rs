//! A user's own source, built for the CPU back end.

use std::{os::unix::fs::PermissionsExt, process::Command};

use png::{BitDepth, ColorType};

use super::Desk;
use crate::pictures::{Png, steps_apart};
use crate::support::{fails, json, succeeds};

const INVERT: &str = r#"#include "planelink_kernel.h"
PL_KERNEL void invert(pl_plane in, pl_plane out) {
    int x = pl_thread_x(), y = pl_thread_y();
    if (!pl_contains(out, x, y)) return;
    pl_rgba c = pl_load(in, x, y);
    pl_store(out, x, y, {1 - c.r, 1 - c.g, 1 - c.b, c.a});
}"#;

fn desk_with(source: impl AsRef<[u8]>) -> (Desk, Png) {
    let (desk, input) = (Desk::new(), Png::noise((37, 21), ColorType::Rgb, BitDepth::Eight, 1));
    input.write(desk.path("in.png"));
    desk.write("k.cu", source);
    (desk, input)
}

fn on_cpu(desk: &Desk, args: &str) -> Command {
    let mut command = desk.run(&format!("{args} --compute cpu"));
    command.env("PLANELINK_CACHE_DIR", desk.path("cache"));
    command
}

fn assert_inverts(desk: &Desk, command: &mut Command, input: &Png) {
    succeeds(command);
    assert_eq!(
        Png::read(desk.path("out.png")).samples(),
        Vec::from_iter(input.samples().iter().map(|code| 255 - code))
    );
    std::fs::remove_file(desk.path("out.png")).unwrap();
}

#[test]
fn a_source_is_built_once_and_kept_privately() {
    let (desk, input) = desk_with(INVERT);
    desk.write("cxx", "#!/bin/sh\necho \"$@\" >>\"$LOG\"\nexec c++ \"$@\"\n");
    std::fs::set_permissions(desk.path("cxx"), PermissionsExt::from_mode(0o755)).unwrap();
    let mut command = on_cpu(&desk, "in.png -o out.png --kernel k.cu:invert");
    command.env("CXX", desk.path("cxx")).env("LOG", desk.path("log"));
    let builds = || std::fs::read_to_string(desk.path("log")).unwrap().matches("-shared").count();
    (0..2).for_each(|_| assert_inverts(&desk, &mut command, &input));
    assert_eq!(builds(), 1);

    let folder = desk.path("cache/cpu-kernels");
    assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    for file in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        std::fs::File::options().write(true).open(file).unwrap().set_len(4000).unwrap();
    }
    assert_inverts(&desk, &mut command, &input);
    assert_eq!(builds(), 2, "a damaged build is made again");
}

#[test]
fn a_source_is_taken_as_people_write_and_save_it() {
    let source = "\u{feff}#include <cuda/std/algorithm>\r\n#include \"planelink_kernel.h\"\r\n#include \"flip.h\"\r\n\
        namespace fx { __global__ void gamma(pl_plane in, pl_plane out) {\r\n\
            int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;\r\n\
            pl_rgba c = pl_load(in, x, y);\r\n\
            pl_store(out, x, y, {flip(c.r), flip(c.g), cuda::std::max(flip(c.b), 0.f), 1});\r\n\
        } }";
    let (desk, input) = desk_with(source);
    desk.write("flip.h", "__device__ inline float flip(float v) { return v; }");
    succeeds(&mut on_cpu(&desk, "in.png -o same.png --kernel k.cu:gamma"));
    assert_eq!(Png::read(desk.path("same.png")), input);
    desk.write("flip.h", "__device__ inline float flip(float v) { return 1 - __saturatef(v); }");
    assert_inverts(&desk, &mut on_cpu(&desk, "in.png -o out.png --kernel k.cu:fx::gamma"), &input);
}

#[test]
fn a_kernel_gets_the_number_the_time_and_the_settings() {
    let (desk, _) = desk_with(
        r#"#include "planelink_kernel.h"
        PL_KERNEL void show(pl_plane, pl_plane out, pl_frame frame) {
            float blue = pl_value(frame, "gain", 1) * pl_value_at(frame, "tint", 1);
            pl_store(out, pl_thread_x(), pl_thread_y(), {frame.number / 255.f, frame.time, blue / 255, 1});
        }"#,
    );
    std::fs::copy(desk.path("in.png"), desk.path("next.png")).unwrap();
    let args =
        "in.png next.png -o out --kernel k.cu:show --fps 5 --set gain=9 --set tint=1,30 --set gain=2 --set gian=3";
    let ended = on_cpu(&desk, args).output().unwrap();
    let notes = String::from_utf8_lossy(&ended.stderr);
    assert!(ended.status.success() && notes.contains("gian") && !notes.contains("tint"), "{notes}");
    for (name, colour) in [("out/in.png", [0, 0, 60]), ("out/next.png", [1, 51, 60])] {
        assert_eq!(Png::read(desk.path(name)).samples()[..3], colour);
    }
}

#[test]
fn what_the_cpu_cannot_do_is_refused_by_name() {
    let needy = "
        PL_KERNEL void tiled(pl_plane, pl_plane) { __shared__ float tile[16]; tile[0] = 1; }
        PL_KERNEL void waits(pl_plane, pl_plane) { __syncthreads(); }
        PL_KERNEL void sums(pl_plane, pl_plane) { __shfl_xor_sync(~0u, 1, 1); }";
    let (desk, input) = desk_with([INVERT, needy].concat());
    desk.write("broken.cu", "\n__global__ void k() { unheard_of(); }");
    for (kernel, expected) in [
        ("k.cu:tiled", "shared memory (__shared__)"),
        ("k.cu:waits", "a barrier (__syncthreads)"),
        ("k.cu:sums", "a warp call (__shfl_xor_sync)"),
        ("k.cu:absent", "\"invert\""),
        ("broken.cu:k", "broken.cu:2:"),
        ("temporal", "depth and motion"),
    ] {
        let error = fails(&mut on_cpu(&desk, &format!("in.png -o out.png --kernel {kernel}")));
        assert!(error.contains(expected), "{kernel}: {error}");
    }
    assert_inverts(&desk, &mut on_cpu(&desk, "in.png -o out.png --kernel k.cu:invert"), &input);
}

#[test]
fn only_a_users_kernel_needs_a_compiler() {
    let (desk, _) = desk_with(INVERT);
    let error = fails(on_cpu(&desk, "in.png -o out.png --kernel k.cu:invert").env("PATH", "").env_remove("CXX"));
    assert!(error.contains("C++ compiler") && error.contains("g++"), "{error}");
    succeeds(on_cpu(&desk, "in.png -o out.png").env("PATH", "").env_remove("CXX"));
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn gpu_and_cpu_agree_to_one_step() {
    let curve = r#"PL_KERNEL void curve(pl_plane in, pl_plane out, pl_frame frame) {
        int x = pl_thread_x(), y = pl_thread_y();
        pl_rgba c = pl_sample(in, (x + 0.3f) / out.width, (y + 0.8f) / out.height);
        pl_store(out, x, y, {powf(c.r, pl_value(frame, "power")), sinf(c.g), c.b * c.r + 0.1f * expf(-c.g), 1});
    }"#;
    let (desk, _) = desk_with([INVERT, curve].join("\n"));
    Png::noise((37, 21), ColorType::Rgb, BitDepth::Sixteen, 2).write(desk.path("deep.png"));
    for (args, steps) in [("in.png --kernel k.cu:invert", 0), ("deep.png --kernel k.cu:curve --set power=2.2", 1)] {
        succeeds(&mut on_cpu(&desk, &format!("{args} -o cpu.png")));
        let summary = json(&mut desk.run(&format!("{args} -o inline.png --compute cuda --json")));
        assert_eq!(summary["route"], "image+inline");
        let [cpu, inline] = ["cpu.png", "inline.png"].map(|name| Png::read(desk.path(name)).samples());
        assert!(steps_apart(&cpu, &inline) <= steps, "{args}");
    }
}
