//! The example, run as its readers run it.

use std::process::Command;

/// The program is beside the folder that holds this test, wherever both were copied to.
fn example() -> Command {
    let name = format!("planelink-ash-example{}", std::env::consts::EXE_SUFFIX);
    Command::new(std::env::current_exe().unwrap().parent().unwrap().with_file_name(name))
}

/// Checks the frames, and returns the line that names the route.
fn inverts(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{text}{}", String::from_utf8_lossy(&output.stderr));
    for (drawn, seen) in [(0, 255), (51, 204), (102, 153)] {
        assert!(text.contains(&format!("drew {drawn}, and then saw [{seen}, 255, 255, 255]")), "{text}");
    }
    assert!(!text.contains("Validation"), "{text}");
    text.lines().next().unwrap().to_owned()
}

#[test]
fn it_runs_on_this_machine() {
    inverts(example().env("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation").env("VK_LAYER_VALIDATE_SYNC", "1"));
}

#[test]
#[cfg(target_os = "linux")]
fn it_runs_inline_on_the_cuda_stand_in() {
    let stand_in = planelink_test_driver::StandIn::new(planelink_test_driver::Flavour::Cuda);
    assert!(inverts(stand_in.attach(&mut example(), "source=invert.cu")).starts_with("image+inline"));
    stand_in.child_report().assert_clean();
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn it_runs_inline_on_a_gpu() {
    assert!(inverts(&mut example()).starts_with("image+inline"));
}
