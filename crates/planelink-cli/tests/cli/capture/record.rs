//! `capture`, on programs that use the stand-in drivers.

use std::os::unix::fs::PermissionsExt;

use planelink_test_driver::Flavour::{Cuda, Hip6, Hip7, Zluda};
use serde_json::json;

use super::folder::{Folder, assert_has, each, exits, json};
use super::rig::{PTX, Rig};

#[test]
fn every_way_of_calling_every_driver_is_captured_and_replays() {
    let cases = [
        (Cuda, "dlsym", "add list global texture add"),
        (Cuda, "runtime", "add list global texture"),
        (Cuda, "extra", "add list"),
        (Cuda, "linked", "add list"),
        (Zluda, "dlsym", "add list global texture"),
        (Hip6, "hip", "add list texture"),
        (Hip7, "hip-runtime", "add list"),
    ];
    for (flavour, way, steps) in cases {
        println!("{flavour:?} by {way}");
        let rig = if matches!(way, "linked" | "hip-runtime") { Rig::linked(flavour) } else { Rig::new(flavour) };
        let count = steps.split(' ').count();
        assert_has(&rig.captured("", way, steps), &format!("captured {count} of {count} launches"));
        let first = &rig.listing()["launches"][0];
        let shape =
            json!([first["kernel"], first["grid"], first["block"], first["shared_bytes"], first["parameters"][2]]);
        assert_eq!(shape, json!(["reach_add", [4, 3, 2], [32, 2, 1], 16, {"offset": 12, "size": 4}]));
        assert_eq!(first["buffers"][0]["changed"], true);
        assert_eq!(
            first["attributes"],
            if way == "runtime" { json!([{"id": 4, "value": [1, 1, 1]}]) } else { json!([]) }
        );
        rig.replays(count);
    }
}

#[test]
fn the_filter_skip_and_limit_pick_launches() {
    let rig = Rig::new(Cuda);
    let summary = rig.captured("--kernel _a.d$ --skip 1 --limit 2", "dlsym", "add list add ticket add add");
    assert_has(&summary, "captured 2 of 6 launches");
    assert_eq!(each(&rig.listing(), "ordinal"), [2, 4]);
    assert_has(&exits(1, &mut rig.capture("-o d --kernel (", "dlsym", "add")).1, "not a regular expression");
    assert!(!rig.path("d").exists());
}

#[test]
fn only_what_is_reachable_is_saved_unless_all_is_asked_for() {
    let rig = Rig::new(Cuda);
    let origins = |options| {
        rig.captured(options, "dlsym", "unrelated add");
        let buffers = rig.listing()["launches"][0]["buffers"].clone();
        json!(Vec::from_iter(buffers.as_array().unwrap().iter().map(|buffer| &buffer["origin"])))
    };
    assert_eq!(origins(""), json!([{"argument": 0}, {"global": "state"}]));
    assert_eq!(origins("--force --all-memory"), json!([{"argument": 0}, {"global": "state"}, {"allocation": 1}]));
}

/// What each launch of `reach_add` adds.
fn amounts(rig: &Rig) -> Vec<f32> {
    let capture = planelink_capture::Capture::open(rig.path("c")).unwrap();
    capture.launches().map(|launch| f32::from_le_bytes(launch.unwrap().arguments[12..].try_into().unwrap())).collect()
}

#[test]
fn the_kernels_of_a_graph_are_captured_each_time_that_it_runs() {
    let rig = Rig::new(Cuda);
    for way in ["dlsym", "runtime", "extra"] {
        let summary = rig.captured("--force", way, "graph add");
        assert!(summary.contains("captured 6 of 6") && !summary.contains("not captured"), "{summary}");
        assert_eq!(amounts(&rig), [8.0, 4.0, 16.0, 4.0, 16.0, 1.5]);
        assert!(!rig.driver.child_report().live.iter().any(|object| object.contains("graph")));
        rig.replays(6);
    }
    rig.captured("--force --skip 2 --limit 2", "dlsym", "graph");
    assert_eq!(amounts(&rig), [16.0, 4.0]);
}

#[test]
fn a_graph_is_captured_as_the_program_has_changed_it() {
    let rig = Rig::new(Cuda);
    rig.captured("", "dlsym", "graph-changes");
    assert_eq!(amounts(&rig), [3.0, 4.0, 5.0]);
    rig.replays(3);
}

#[test]
fn a_graph_that_cannot_be_entered_is_reported_and_still_runs() {
    for (flavour, way) in [(Hip7, "hip"), (Zluda, "dlsym")] {
        let rig = Rig::new(flavour);
        let summary = rig.captured("", way, "graph add");
        assert_has(&summary, "the kernels in 2 launches of a graph");
        assert_has(&exits(0, &mut rig.planelink("inspect c")).0, "only graphs on NVIDIA's driver are entered");
        rig.replays(2);
    }
}

#[test]
fn virtual_memory_on_the_host_is_saved_and_unknown_memory_is_named() {
    let rig = Rig::new(Cuda);
    rig.captured("", "dlsym", "host-virtual pageable");
    let launches = &rig.listing()["launches"];
    assert_eq!(
        json!([launches[0]["buffers"][0]["size"], launches[0]["buffers"][0]["changed"]]),
        json!([2 << 20, true])
    );
    assert_has(launches[1]["notes"][0].as_str().unwrap(), "byte 0 is an address in the program");
    rig.replays(2);
}

#[test]
fn a_pointer_to_a_device_function_is_named_as_the_cause() {
    let rig = Rig::new(Cuda);
    let entry = ".visible .entry reach_function(.param .u64 out) { kind: .callprototype ()_ (); ret; }";
    rig.write("module", format!("{PTX}{entry}\n"));
    exits(0, &mut rig.capture("-o c", "dlsym", "function"));
    let replayed = &rig.replay(1, "c")["launches"][0];
    assert_eq!(replayed["verdict"], "different");
    assert_has(replayed["notes"][0].as_str().unwrap(), "pointers to device functions");
}

#[test]
fn every_release_of_zluda_is_captured_and_replays() {
    let rig = Rig::new(Zluda);
    for release in ["zluda=5", "zluda=7"] {
        let line = format!("planelink capture -fo c -- {}", rig.client("dlsym", "add list"));
        assert_has(&exits(0, &mut rig.on_driver(&line, release)).1, "captured 2 of 2");
        assert_eq!(each(&json(0, &mut rig.on_driver("planelink replay c", release)), "verdict"), ["same"; 2]);
    }
}

#[test]
fn a_stream_that_waits_for_the_launching_thread_does_not_hang_it() {
    assert_has(&Rig::new(Cuda).captured("--timeout 1", "dlsym", "held"), "earlier work on its stream did not end");
}

#[test]
fn threads_and_child_processes_go_into_one_capture() {
    let rig = Rig::new(Cuda);
    let script = format!("{0} & {0} & wait", rig.client("dlsym", "threads"));
    let summary = exits(0, rig.on_driver("planelink capture -o c -- sh -c", "").arg(script)).1;
    assert_has(&summary, "captured 40 of 40");
    rig.replays(40);
}

#[test]
fn a_program_that_replaces_itself_does_not_inherit_a_module() {
    let rig = Rig::new(Cuda);
    rig.write("other", format!("{PTX}// Another module.\n"));
    rig.captured("", "dlsym", "add exec");
    let sizes = each(&rig.listing(), "module").into_iter().map(|module| module["size"].clone());
    assert_eq!(Vec::from_iter(sizes), ["module", "other"].map(|name| rig.read(name).len()));
}

#[test]
fn a_forked_process_that_holds_a_connection_does_not_keep_the_capture_open() {
    let rig = Rig::new(Cuda);
    assert_has(&exits(0, &mut rig.capture("-o c", "dlsym", "add linger")).1, "captured 1 of 1");
}

#[test]
fn a_program_with_no_launches_gets_a_hint() {
    assert_has(&exits(0, &mut Folder::new().planelink("capture -o c -- true")).1, "PLANELINK_ROUTE");
}

#[test]
fn the_hook_does_not_make_a_driver_seem_present() {
    Rig::new(Cuda).captured("", "dlsym", "absent");
}

#[test]
fn the_exit_code_is_the_programs_and_a_killed_one_leaves_its_launches() {
    let rig = Rig::new(Cuda);
    for (ending, code) in [("42", 42), ("kill", 128 + 9), ("stop-recorder", 128 + 15)] {
        exits(code, &mut rig.capture("-fo c", "dlsym", &format!("add list {ending}")));
        rig.replays(2);
    }
}

#[test]
fn a_launch_that_faults_or_ends_the_program_keeps_its_inputs() {
    let rig = Rig::new(Cuda);
    rig.captured("", "dlsym", "trap");
    assert_has(rig.listing()["launches"][0]["failure"].as_str().unwrap(), "the kernel failed");
    let report = json(2, &mut rig.on_driver("planelink replay c", ""));
    assert_eq!(each(&report, "verdict"), ["failed"]);

    let line = format!("planelink capture -fo c -- {}", rig.client("dlsym", "add"));
    exits(128 + 6, &mut rig.on_driver(&line, "abort=cuLaunchKernel"));
    assert_eq!(each(&rig.listing(), "failure"), ["the program ended during the launch"]);
    assert_eq!(each(&rig.replay(2, "c"), "verdict"), ["unchecked"]);
}

#[test]
fn a_failed_read_costs_that_launch_and_not_the_program() {
    let rig = Rig::new(Cuda);
    let line = format!("planelink capture -o c -- {}", rig.client("dlsym", "add"));
    let (output, summary) = exits(0, &mut rig.on_driver(&line, "fail=cuMemcpyDtoHAsync_v2"));
    assert_has(&summary, "1 launch of reach_add: cuMemcpyDtoHAsync_v2 returned 2");
    assert_eq!(output, exits(0, &mut rig.on_driver(&format!("env {}", rig.client("dlsym", "add")), "")).0);
}

#[test]
fn a_full_disk_leaves_the_finished_launches_and_the_program_alone() {
    let rig = Rig::new(Cuda);
    // The program lowers the recorder's limit on the size of files, once that has set itself up.
    let script = format!("prlimit --pid $PPID --fsize=2000000 && exec {}", rig.client("dlsym", "add list large add 5"));
    let summary = exits(5, rig.on_driver("planelink capture -qo c -- sh -c", "").arg(script)).1;
    assert_has(&summary, "capturing stopped early: cannot write c");
    rig.replays(2);
}

#[test]
fn shared_data_is_stored_once() {
    let rig = Rig::new(Cuda);
    assert_has(&rig.captured("", "dlsym", "large"), "captured 10 of 10");
    assert!((3 << 20..(3 << 20) + 20_000).contains(&rig.read("c").len()));
    rig.replays(10);
}

#[test]
fn a_capture_is_private_and_never_replaced_unasked() {
    let rig = Rig::new(Cuda);
    rig.write("c", "precious");
    let (output, error) = exits(1, &mut rig.capture("-o c", "dlsym", "add"));
    assert_eq!((&*output, &*error), ("", "error: c already exists; --force replaces it\n"));
    assert_has(&exits(1, &mut rig.planelink("capture -fo c -- ./missing")).1, "cannot run ./missing");
    assert_eq!(rig.read("c"), b"precious");
    rig.captured("--force", "dlsym", "add");
    assert_eq!(rig.path("c").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_frame_of_planelinks_own_is_captured_on_the_routes_that_use_the_driver() {
    for (flavour, options) in [
        (Cuda, "--route buffer+semaphore"),
        (Cuda, "--route image+worker"),
        (Hip7, "--route buffer+worker --compute hip"),
        (Zluda, "--route buffer+worker --compute zluda"),
    ] {
        let rig = Rig::bare(flavour);
        super::folder::check_own_frame(&rig, options, |line| rig.on_driver(line, ""));
    }
}
