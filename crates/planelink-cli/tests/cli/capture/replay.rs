//! `replay`, `diff` and `launch`, on the stand-in drivers.

use std::os::unix::fs::PermissionsExt;

use planelink_test_driver::Flavour::{Cuda, Hip7, Zluda};
use serde_json::json;

use super::folder::{assert_has, each, exits, floats, json};
use super::rig::{PTX, Rig};

fn planted() -> String {
    let entry = PTX.lines().find(|line| line.contains("reach_add")).unwrap();
    format!(".version 7.0\n.target sm_52\n.global .align 4 .b8 planted[4];\n{entry}\n")
}

#[test]
fn a_planted_error_is_found_at_its_launch_and_offset() {
    let rig = Rig::new(Cuda);
    rig.captured("", "dlsym", "list add texture");
    rig.write("planted.ptx", planted());
    let report = rig.replay(1, "c --module planted.ptx --repeat 3 --as f32 -o d");
    assert_eq!(each(&report, "verdict"), ["same", "different", "same"]);
    assert_eq!(each(&report, "replaced"), [false, true, false]);
    let times = report["launches"][1]["times_us"].as_array().unwrap();
    assert!(
        times.len() == 3 && ["best", "median"].iter().all(|one| times.contains(&report["launches"][1]["time_us"][one]))
    );

    let first = json(1, &mut rig.planelink("diff c d --as f32 --heat-map heat.png"))["first"].clone();
    assert_eq!(first["buffers"], report["launches"][1]["buffers"]);
    let buffer = &first["buffers"][0];
    let found =
        json!([first["launch_a"], buffer["first_offset"], buffer["count"], buffer["max_error"], first["notes"]]);
    assert_eq!(found, json!([1, 8 + 77 * 4, 1, 1.0, []]));
    assert!(rig.read("heat.png").starts_with(b"\x89PNG"));
    exits(0, &mut rig.planelink("diff c d --as f32 --atol 1"));
    rig.replay(0, "c --module planted.ptx --as f32 --atol 1");
    // The new capture holds the replacement, and so agrees with itself.
    rig.replay(0, "d");

    let unused = exits(2, &mut rig.on_driver("planelink replay c --launch 0 --module planted.ptx", "")).1;
    assert_has(&unused, "none of the kernels");
}

#[test]
fn a_launch_replayed_alone_is_compared_with_the_one_that_it_came_from() {
    let rig = Rig::new(Cuda);
    rig.captured("", "dlsym", "add list add add");
    rig.write("planted.ptx", planted());
    rig.replay(0, "c --launch 2 -o good");
    rig.replay(1, "c --launch 2 --module planted.ptx -o bad");
    for other in ["good", "c"] {
        assert_eq!(exits(0, &mut rig.planelink(&format!("diff c {other} --launch 2"))).0, "same: 1 launch\n");
    }
    let first = &json(1, &mut rig.planelink("diff c bad --launch 2 --as f32"))["first"];
    assert_eq!(json!([first["launch_a"], first["launch_b"], first["buffers"][0]["count"]]), json!([2, 0, 1]));
    for launch in [1, 3] {
        let text = exits(1, &mut rig.planelink(&format!("diff c good --launch {launch}"))).0;
        assert_has(&text, "only c has this launch");
    }
}

#[test]
fn an_output_that_the_replacement_lacks_is_not_called_the_same() {
    let rig = Rig::new(Cuda);
    // The second launch changes nothing but the variable.
    rig.captured("", "dlsym", "global global");
    rig.write("idle.ptx", ".version 7.0\n.target sm_52\n.visible .entry idle() { ret; }\n");
    rig.write("idle.cu", "#include \"planelink_kernel.h\"\nPL_KERNEL void idle() {}\n");
    let line = "planelink replay c --launch 1 --module idle.ptx --entry idle";
    let report = json(2, &mut rig.on_driver(line, "source=idle.cu"));
    assert_eq!(each(&report, "verdict"), ["unchecked"]);
}

#[test]
fn the_compute_device_is_chosen_by_its_own_flag() {
    let rig = Rig::bare(Cuda);
    rig.write("c", super::FIRST_VERSION);
    let replay =
        |code, options| exits(code, &mut rig.on_driver(&format!("planelink replay c {options}"), "gpus=other,paired"));
    replay(0, "--compute-device 1");
    assert_has(&replay(2, "--compute-device 2").1, "there is no compute device 2: cuda has 2");
    assert_has(&replay(2, "--device 1").1, "unexpected argument");
}

#[test]
fn a_driver_in_the_current_folder_is_taken_before_the_systems() {
    let rig = Rig::bare(Zluda);
    rig.write("c", super::FIRST_VERSION);
    let mut command = rig.planelink(&format!("replay --driver {}", rig.driver.path().file_name().unwrap().display()));
    let report = json(0, command.arg(rig.path("c")).current_dir(rig.driver.path().parent().unwrap()));
    assert_eq!(each(&report, "compute"), ["zluda"; 4]);
}

#[test]
fn repeating_tells_a_kernel_that_is_not_deterministic() {
    let rig = Rig::new(Cuda);
    rig.captured("", "dlsym", "ticket");
    let launch = &rig.replay(1, "c --repeat 3")["launches"][0];
    let found = json!([launch["verdict"], launch["distinct_results"], launch["matching_runs"]]);
    assert_eq!(found, json!(["not_deterministic", 3, 1]));
}

#[test]
fn old_addresses_are_kept_where_the_driver_allows_and_else_it_says_so() {
    let rig = Rig::new(Cuda);
    exits(0, rig.capture("-o c", "dlsym", "list global").env("SHIFT", "1"));
    assert_eq!(each(&rig.replay(0, "c"), "relocated"), [0, 0]);

    let zluda = Rig::bare(Zluda);
    let line = format!("planelink replay c -o d --driver {}", zluda.driver.path().display());
    assert_has(&exits(0, &mut rig.program(&line)).0, "buffers, and rewrote the pointers");
    exits(0, &mut rig.planelink("diff c d"));
}

#[test]
fn a_cuda_capture_replays_on_hip_with_a_ported_module() {
    let (rig, hip) = (Rig::new(Cuda), Rig::bare(Hip7));
    rig.captured("", "dlsym", "add list texture");
    hip.write("c", rig.read("c"));
    assert_eq!(each(&hip.replay(0, "c --module module"), "verdict"), ["same"; 3]);
    assert_has(&exits(2, &mut hip.planelink("replay c --driver ./driver")).0, "HIP cannot load NVIDIA code");
}

#[test]
fn the_first_version_of_the_format_still_replays() {
    let rig = Rig::bare(Cuda);
    rig.write("c", super::FIRST_VERSION);
    rig.replays(4);
}

#[test]
fn every_failing_driver_call_is_an_error_or_harmless_and_leaks_nothing() {
    let rig = Rig::bare(Cuda);
    rig.write("c", super::FIRST_VERSION);
    for call in
        ["cuMemCreate", "cuMemMap", "cuMemSetAccess", "cuArray3DCreate_v2", "cuTexObjectCreate", "cuMemcpy2D_v2"]
    {
        assert_has(&exits(2, &mut rig.on_driver("planelink replay c", &format!("fail={call}"))).0, call);
        rig.driver.child_report().assert_clean();
    }
    exits(0, &mut rig.on_driver("planelink replay c", "fail=cuMemAddressReserve"));
}

#[test]
fn two_runs_at_other_addresses_agree_and_launches_pair_by_kernel() {
    let rig = Rig::new(Cuda);
    let capture = |name: &str, steps| exits(0, rig.capture(&format!("-o {name}"), "dlsym", steps).env("SHIFT", "1"));
    rig.captured("", "dlsym", "list add");
    capture("shifted", "list add");
    assert_eq!(exits(0, &mut rig.planelink("diff c shifted")).0, "same: 2 launches\n");

    capture("longer", "list add add");
    let first = &json(1, &mut rig.planelink("diff c longer"))["first"];
    assert_eq!(json!([first["launch_a"], first["launch_b"]]), json!([null, 2]));

    capture("other", "list add-more");
    assert_has(&exits(1, &mut rig.planelink("diff c other")).0, "the arguments differ");

    // The ticket changes the first float, which the other two kernels leave alone.
    capture("ticketed", "ticket list add");
    let text = exits(1, &mut rig.planelink("diff c ticketed")).0;
    assert_has(&text, "launch 0 (1 in ticketed) is the first to differ: reach_list");
    assert_has(&text, "differed already before the launch");
    let first = &json(1, &mut rig.planelink("diff c ticketed --changed-only"))["first"];
    assert_eq!(first["kernel"], "reach_ticket");
}

#[test]
fn an_exported_launch_gives_the_recorded_bytes() {
    let rig = Rig::new(Cuda);
    rig.captured("", "dlsym", "add");
    let command = exits(0, &mut rig.planelink("inspect c --launch 0 --output e")).0;
    assert_eq!(
        command,
        "planelink launch module.ptx reach_add 4,3,2 32,2,1 16 out @buffer-0.bin#0x8 0x3fc00000000003e6\n"
    );
    exits(0, rig.on_driver(&command, "").current_dir(rig.path("e")));
    assert_eq!(rig.read("e/out/buffer-0.bin.out"), rig.read("e/expected/buffer-0.bin.out"));
    assert_ne!(rig.read("e/out/buffer-0.bin.out"), rig.read("e/buffer-0.bin"));
    assert_eq!(rig.path("e/out").metadata().unwrap().permissions().mode() & 0o777, 0o700);
}

#[test]
fn launch_runs_words_on_every_driver() {
    for flavour in [Cuda, Zluda, Hip7] {
        let rig = Rig::bare(flavour);
        rig.write("in/a#1.bin", floats(&[1.0, 2.0, 3.0, 4.0]));
        let line =
            "planelink launch --driver ./driver module reach_add 1,1,1 1,1,1 0 out @in/a#1.bin#0x4 0x3f80000000000002";
        assert_eq!(exits(0, &mut rig.on_driver(line, "")).0, "wrote out/a#1.bin.out (16 bytes)\n");
        assert_eq!(rig.read("out/a#1.bin.out"), floats(&[1.0, 3.0, 4.0, 4.0]));
    }
}

#[test]
fn launch_uploads_a_file_once_however_it_is_spelt_and_reports_a_failed_write() {
    let rig = Rig::bare(Cuda);
    rig.write("a#b", floats(&[5.0, 6.0]));
    let line = "planelink launch module reach_list 1,1,1 1,1,1 0 out @a#b 0 @./a#b#4";
    exits(0, &mut rig.on_driver(line, ""));
    assert_eq!(rig.driver.child_report().calls_to("cuMemAlloc_v2"), 1);
    assert_eq!(rig.read("out/a#b.out"), floats(&[5.0, 0.0]));

    std::fs::remove_file(rig.path("out/a#b.out")).unwrap();
    std::fs::create_dir(rig.path("out/a#b.out")).unwrap();
    assert_has(&exits(1, &mut rig.on_driver(line, "")).1, "cannot write out/a#b.out");
    let short = "planelink launch module reach_list 1,1,1 1,1,1 0 out -1";
    assert_has(&exits(1, &mut rig.on_driver(short, "")).1, "takes 24 bytes of arguments, not 8");
}

#[test]
fn imported_dumps_replay() {
    let rig = Rig::bare(Cuda);
    super::files::write_dumps(&rig);
    exits(0, &mut rig.planelink("import dumps --module module -o c"));
    let report = json(2, &mut rig.on_driver("planelink replay c", ""));
    assert_eq!(each(&report, "verdict"), ["same", "same", "failed"]);
    assert_has(report["launches"][2]["error"].as_str().unwrap(), "only its outputs");
}

#[test]
#[ignore = "needs NVRTC: run scripts/test vendor-libraries"]
fn a_replacement_in_source_compiles_with_installed_nvrtc() {
    let rig = Rig::new(Cuda);
    rig.captured("", "dlsym", "list add");
    rig.write("k.cu", "#include \"planelink_kernel.h\"\nPL_KERNEL void reach_add(float*, unsigned, float) {}\n");
    assert_eq!(each(&rig.replay(0, "c --module k.cu"), "replaced"), [false, true]);
}
