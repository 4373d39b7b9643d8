//! Real programs on a real driver. These need nvcc, and one needs PyTorch with Triton.

use std::sync::LazyLock;

use serde_json::json;

use super::folder::{Folder, assert_has, each, exits, json};

const SOURCE: &str = include_str!("programs/runtime.cu");

static PROGRAM: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let folder = Folder::new();
    folder.write("runtime.cu", SOURCE);
    exits(0, &mut folder.program("nvcc -arch=sm_90 -Xfatbin=-compress-all runtime.cu -o runtime -lcuda"));
    folder.read("runtime")
});

/// Captures one case into `c`, and sees that the program's output is as it is alone.
fn captured(case: &str, options: &str) -> (Folder, String) {
    let folder = Folder::new();
    folder.write("built", &*PROGRAM);
    // A file that this process wrote may still be open in a child that another test is starting.
    exits(0, &mut folder.program("install built runtime"));
    let alone = exits(0, &mut folder.program(&format!("env ./runtime {case}"))).0;
    let (hooked, summary) = exits(0, &mut folder.planelink(&format!("capture -o c {options} -- ./runtime {case}")));
    assert_eq!(hooked, alone);
    (folder, summary)
}

#[track_caller]
fn replays(folder: &Folder, launches: usize) {
    for options in ["", "--relocate"] {
        let report = json(0, &mut folder.planelink(&format!("replay c --repeat 2 {options}")));
        assert_eq!(each(&report, "verdict"), vec!["same"; launches], "{report}");
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn every_launch_of_a_pytorch_program_replays_bit_for_bit() {
    let folder = Folder::new();
    folder.write("client.py", include_str!("programs/torch_launches.py"));
    assert_eq!(exits(0, &mut folder.planelink("capture -o c -- python3 client.py")).0, "done\n");
    let listing = json(0, &mut folder.planelink("inspect c"));
    assert_eq!(listing["summary"]["captured"], listing["summary"]["seen"], "{}", listing["summary"]);
    let kernels = each(&listing, "kernel");
    assert!(kernels.len() > 10 && kernels.last().unwrap() == "add_one", "{kernels:?}");
    replays(&folder, kernels.len());
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_planted_error_is_found_at_its_launch_and_offset() {
    let (folder, _) = captured("in-place", "");
    replays(&folder, 3);
    // Each process is laid out at random, so now and then the driver has taken the old addresses for itself.
    let relocated = [(); 6].map(|()| each(&json(0, &mut folder.planelink("replay c")), "relocated"));
    assert!(relocated.iter().filter(|counts| **counts == [0; 3]).count() >= 4, "{relocated:?}");
    folder.write("runtime.cu", SOURCE);
    exits(0, &mut folder.program("nvcc -arch=sm_90 -DPLANTED -ptx runtime.cu -o planted.ptx"));
    let report = json(1, &mut folder.planelink("replay c --module planted.ptx --repeat 3 -o planted"));
    assert_eq!(each(&report, "verdict"), ["same", "different", "same"]);
    let first = &json(1, &mut folder.planelink("diff c planted --as f32"))["first"];
    let buffer = &first["buffers"][0];
    let found = json!([first["launch_a"], buffer["first_offset"], buffer["count"], buffer["max_error"]]);
    assert_eq!(found, json!([1, 1234 * 4, 1, 1.0]));
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn an_exported_launch_gives_the_recorded_bytes() {
    let (folder, _) = captured("in-place", "");
    let command = exits(0, &mut folder.planelink("inspect c --launch 1 --output e")).0;
    exits(0, folder.program(&command).current_dir(folder.path("e")));
    assert!(folder.read("e/out/buffer-0.bin.out") == folder.read("e/expected/buffer-0.bin.out"));
    assert!(folder.read("e/out/buffer-0.bin.out") != folder.read("e/buffer-0.bin"));
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_linked_list_replays_and_two_runs_of_it_agree() {
    let (folder, _) = captured("list", "");
    replays(&folder, 1);
    exits(0, &mut folder.planelink("capture -o again -- ./runtime list"));
    exits(0, &mut folder.planelink("diff c again"));
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn globals_of_a_compressed_fatbin_replay() {
    replays(&captured("globals", "").0, 1);
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn textures_of_every_kind_replay() {
    replays(&captured("textures", "").0, 3);
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn managed_pinned_pooled_and_virtual_memory_replay() {
    let (folder, _) = captured("memories", "");
    let changed = |buffers: &serde_json::Value| buffers[0]["changed"] == true;
    assert!(each(&json(0, &mut folder.planelink("inspect c")), "buffers").iter().all(changed));
    replays(&folder, 4);
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn clusters_large_shared_memory_and_cooperation_replay() {
    replays(&captured("attributes", "").0, 2);
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_graphs_kernels_are_captured_and_it_stays_valid_while_another_stream_is() {
    let (folder, summary) = captured("graph", "");
    assert!(!summary.contains("not captured"), "{summary}");
    replays(&folder, 3);
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_kernel_that_reads_the_clock_is_not_deterministic() {
    let report = json(1, &mut captured("racy", "").0.planelink("replay c --repeat 3"));
    assert_eq!(each(&report, "verdict"), ["not_deterministic"]);
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn shared_weights_are_stored_once() {
    let (folder, summary) = captured("weights", "--kernel use_weights");
    assert_has(&summary, "captured 100 of 101");
    assert!((256 << 20..270 << 20).contains(&folder.path("c").metadata().unwrap().len()));
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_frame_in_memory_imported_from_vulkan_replays() {
    let folder = Folder::new();
    for route in ["buffer+semaphore", "image+semaphore"] {
        super::folder::check_own_frame(&folder, &format!("--route {route}"), |line| folder.program(line));
    }
}
