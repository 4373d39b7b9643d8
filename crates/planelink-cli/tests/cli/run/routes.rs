//! `run` on the GPU back ends: on stand-in drivers, and on a real card.

use std::path::Path;
use std::process::Command;

use planelink::Route;
use planelink_test_driver::{Flavour, StandIn};
use png::{BitDepth, ColorType};

use super::Desk;
use crate::pictures::{Exr, Png, steps_apart};
use crate::support::{fails, json, validated};

/// Runs with `args` and with the CPU back end, over an image of each precision, and compares.
fn check(args: &str, expected: (&str, &str), size: (u32, u32), prepare: impl Fn(&mut Command) -> &mut Command) {
    let desk = Desk::new();
    let (names, extent) = (["A", "B", "G", "R"], (size.0 as usize, size.1 as usize));
    ["any", "plain"].iter().for_each(|folder| std::fs::create_dir(desk.path(folder)).unwrap());
    let pngs = [(BitDepth::Eight, size), (BitDepth::Eight, size), (BitDepth::Eight, (1, 1)), (BitDepth::Sixteen, size)];
    for (seed, (depth, size)) in (0..).zip(pngs) {
        for folder in ["any", "plain"] {
            Png::noise(size, ColorType::Rgba, depth, seed).write(desk.path(format!("{folder}/{seed}.png")));
        }
    }
    for (name, half) in [("half.exr", true), ("float.exr", false)] {
        Exr::noise(extent, half, &names).write(desk.path("any").join(name));
        Exr::bright(extent, half, &names).write(desk.path("plain").join(name));
    }
    let samples = |folder: &str, name: &str| match desk.path(folder).join(name) {
        path if name.ends_with(".exr") => Exr::read(path).samples(),
        path => Png::read(path).samples(),
    };

    json(&mut desk.run("plain -o reference --scale 2.5 --compute cpu --json"));
    for (job, reference, steps) in [("any --kernel copy", "any", 0), ("plain --scale 2.5", "reference", 1)] {
        let summary = json(prepare(&mut desk.run(&format!("{job} -o out --json {args}"))));
        assert_eq!((&summary["compute"], &summary["frames"]), (&expected.0.into(), &6.into()));
        assert!(summary["outputs"].as_array().unwrap().iter().all(|output| output["route"] == expected.1), "{summary}");
        for name in desk.list(reference) {
            let apart = steps_apart(&samples("out", &name), &samples(reference, &name));
            assert!(apart <= steps, "{job} {args}: {name} is {apart} steps out");
        }
    }
}

fn check_on_stand_in(flavour: Flavour, args: &str, expected: (&str, &str)) {
    let driver = StandIn::new(flavour);
    check(args, expected, (21, 10), |command| validated(driver.attach(command, "")));
    driver.child_report().assert_clean();
}

/// A compiled kernel runs, and a bad module or a wrong entry is named.
fn check_modules(prepare: impl Fn(&mut Command) -> &mut Command) {
    let desk = Desk::new();
    Png::small(1).write(desk.path("in.png"));
    let ptx = str::from_utf8(planelink_test_kernels::BUILT_IN.ptx).unwrap();
    desk.write("good.ptx", ptx);
    desk.write("cut.ptx", &ptx[..ptx.len() / 20]);
    desk.write("amd.hsaco", planelink_test_kernels::BUILT_IN.amd);
    desk.write("probe.ptx", include_bytes!("../../../kernels/generated/probe.ptx"));

    for route in ["", "--route buffer+semaphore"] {
        for kernel in ["good.ptx:absent", "cut.ptx:copy", "amd.hsaco:copy", "probe.ptx:probe"] {
            let error = fails(prepare(&mut desk.run(&format!("in.png -o bad.png --kernel {kernel} {route}"))));
            assert!(error.contains(kernel) && !desk.path("bad.png").exists(), "{error}");
        }
        json(prepare(&mut desk.run(&format!("in.png -o out.png --kernel good.ptx:copy --json {route}"))));
        assert_eq!(Png::read(desk.path("out.png")), Png::small(1));
    }
}

/// The kernel in `run --help` compiles and inverts, and a compiler's error gives its place. `prepare` gets its path.
fn check_source(prepare: impl for<'a> Fn(&'a mut Command, &Path) -> &'a mut Command) {
    let desk = Desk::new();
    let help = crate::support::succeeds(&mut desk.run("--help"));
    desk.write("invert.cu", &help[help.find("#include").unwrap()..]);
    let source = desk.path("invert.cu");
    desk.write("broken.CU", "\nnot a program");
    Png::small(1).write(desk.path("in.png"));

    json(prepare(&mut desk.run("in.png -o out.png --kernel invert.cu:invert --json"), &source));
    let inverted: Vec<u8> = Png::small(1).bytes.iter().map(|byte| !byte).collect();
    assert_eq!(Png::read(desk.path("out.png")).bytes, inverted);
    assert!(
        fails(prepare(&mut desk.run("in.png -o out.png --kernel broken.CU:invert"), &source)).contains("broken.CU(2)")
    );
}

#[test]
fn every_route_agrees_with_the_cpu_on_stand_in_cuda() {
    for route in Route::ALL.iter().map(Route::to_string) {
        check_on_stand_in(Flavour::Cuda, &format!("--route {route}"), ("cuda", &route));
    }
}

#[test]
fn the_shaders_agree_with_the_cpu() {
    check("", ("shaders", "image+inline"), (67, 35), validated);
    check("--route buffer+inline", ("shaders", "buffer+inline"), (67, 35), validated);
}

#[test]
fn each_stand_in_takes_its_fastest_route() {
    check_on_stand_in(Flavour::Cuda, "--compute cuda", ("cuda", "image+inline"));
    check_on_stand_in(Flavour::Hip6, "", ("shaders", "image+inline"));
    check_on_stand_in(Flavour::Hip6, "--compute hip", ("hip", "buffer+worker"));
    check_on_stand_in(Flavour::Zluda, "--compute zluda", ("zluda", "buffer+worker"));
}

#[test]
fn the_built_in_kernels_run_on_each_amd_gpu_or_else_on_the_cpu() {
    let (desk, driver) = (Desk::new(), StandIn::new(Flavour::Hip7));
    Png::small(1).write(desk.path("in.png"));
    let covered = [1010..=1012, 1030..=1036, 1100..=1103, 1150..=1153, 1200..=1201].into_iter().flatten();
    for (number, route) in covered.map(|number| (number, "buffer+worker")).chain([(906, "host+worker")]) {
        let mut command = desk.run(&format!("in.png -o {number}.png --kernel copy --compute hip --json"));
        driver.attach(&mut command, &format!("target=gfx{number}")).env("PLANELINK_HIPRTC", desk.path("absent"));
        assert_eq!(json(&mut command)["route"], route, "gfx{number}");
        assert_eq!(Png::read(desk.path(format!("{number}.png"))), Png::small(1));
    }
}

#[test]
fn a_users_module_on_stand_in_cuda() {
    let driver = StandIn::new(Flavour::Cuda);
    check_modules(|command| driver.attach(command, ""));
}

#[test]
fn a_failed_frame_is_never_saved() {
    let (desk, driver) = (Desk::new(), StandIn::new(Flavour::Cuda));
    Png::small(1).write(desk.path("in.png"));
    for route in ["buffer+semaphore", "buffer+worker"] {
        let error =
            fails(driver.attach(&mut desk.run(&format!("in.png -o out.png --route {route}")), "fail=cuLaunchKernel"));
        assert!(
            error.contains("in.png") && error.contains("cuLaunchKernel") && !desk.path("out.png").exists(),
            "{error}"
        );
    }
}

#[test]
#[ignore = "needs NVRTC: run scripts/test vendor-libraries"]
fn the_source_in_the_help_compiles_with_installed_nvrtc() {
    let driver = StandIn::new(Flavour::Cuda);
    check_source(|command, source| driver.attach(command, &format!("source={}", source.display())));
}

mod gpu {
    use super::*;

    const SIZE: (u32, u32) = (131, 67);

    macro_rules! on_route {
        ($($name:ident: $route:literal,)*) => {$(
            #[test]
            #[ignore = "needs an NVIDIA GPU"]
            fn $name() {
                check(concat!("--route ", $route), ("cuda", $route), SIZE, validated);
            }
        )*};
    }

    on_route! {
        buffer_inline: "buffer+inline",
        image_semaphore: "image+semaphore",
        buffer_semaphore: "buffer+semaphore",
        image_worker: "image+worker",
        buffer_worker: "buffer+worker",
        host_worker: "host+worker",
    }

    #[test]
    #[ignore = "needs an NVIDIA GPU"]
    fn image_inline_is_the_default() {
        check("--compute cuda", ("cuda", "image+inline"), SIZE, validated);
    }

    /// A shader's division is not exact, which shows in the last bits of sixteen.
    #[test]
    #[ignore = "needs a GPU"]
    fn the_shaders_agree_with_the_cpu() {
        let desk = Desk::new();
        for (depth, steps) in [(BitDepth::Eight, 1), (BitDepth::Sixteen, 32)] {
            Png::noise(SIZE, ColorType::Rgba, depth, 3).write(desk.path("in.png"));
            for (effect, steps) in [("copy", 0), ("upscale --scale 2.5", steps), ("sharpen", steps)] {
                let [shaders, cpu] = ["auto", "cpu"].map(|compute| {
                    json(validated(
                        &mut desk.run(&format!("in.png -o out.png --kernel {effect} --compute {compute} --json")),
                    ));
                    Png::read(desk.path("out.png")).samples()
                });
                assert!(steps_apart(&shaders, &cpu) <= steps, "{effect}");
            }
        }
    }

    #[test]
    #[ignore = "needs an NVIDIA GPU"]
    fn a_photograph_is_upscaled_inline() {
        let desk = Desk::new();
        desk.write("cat.jpg", include_bytes!("../../../sample/cat.jpg"));
        assert_eq!(json(&mut desk.run("cat.jpg -o gpu.png --json"))["route"], "image+inline");
        json(&mut desk.run("cat.jpg -o cpu.png --compute cpu --json"));
        assert!(
            steps_apart(&Png::read(desk.path("gpu.png")).samples(), &Png::read(desk.path("cpu.png")).samples()) <= 1
        );
    }

    #[test]
    #[ignore = "needs an NVIDIA GPU"]
    fn a_users_module() {
        check_modules(|command| command);
    }

    #[test]
    #[ignore = "needs an NVIDIA GPU"]
    fn the_source_in_the_help_compiles_and_runs() {
        check_source(|command, _| command);
    }
}
