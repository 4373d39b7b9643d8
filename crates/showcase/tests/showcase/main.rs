//! Runs the showcase as a user would.

#[cfg(target_os = "linux")]
mod linux;

use std::process::Command;

/// The least by which the temporal upscaler must beat the spatial one, in decibels.
const LEAD: f64 = 3.0;

fn showcase(arguments: &str) -> Command {
    // From a pack of tests, the program lies beside their folder.
    let program = std::env::current_exe().unwrap().with_file_name("../planelink-showcase");
    let mut command = Command::new(program.with_extension(std::env::consts::EXE_EXTENSION));
    command.args(arguments.split(' '));
    command
}

/// What a good run prints. The validation layer prints its messages too.
fn printed(command: &mut Command) -> String {
    // wgpu's shader compiler draws this one on any struct, and wgpu itself mutes it.
    command.env("VK_LAYER_MESSAGE_ID_FILTER", "VUID-StandaloneSpirv-None-10684");
    let output = command.output().unwrap();
    let [out, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success() && !out.contains("Validation") && !errors.contains("ERROR"), "{out}{errors}");
    out
}

/// The spatial and the temporal upscaler's PSNR.
fn scores(report: &str) -> [f64; 2] {
    let score = |name| report.lines().find_map(|line| line.strip_prefix(name)?.strip_suffix("dB")?.trim().parse().ok());
    ["spatial", "temporal"].map(|name| score(name).unwrap_or_else(|| panic!("{report}")))
}

#[test]
fn the_temporal_upscaler_beats_the_spatial_one() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = showcase("--compare --cpu --size 384x216 --frames 24 --save");
    let [spatial, temporal] = scores(&printed(command.arg(folder.path()).env("WGPU_VALIDATION", "1")));
    assert!(temporal > spatial + LEAD, "{temporal} against {spatial}");
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 4);
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn on_a_gpu_the_temporal_upscaler_beats_the_spatial_one_at_full_size() {
    let report = printed(&mut showcase("--compare"));
    assert!(report.contains("856x480 to 2560x1440") && report.contains("image+inline"), "{report}");
    let [spatial, temporal] = scores(&report);
    assert!(temporal > spatial + LEAD, "{temporal} against {spatial}");
}

#[test]
fn headless_frames_are_saved_and_move() {
    let folder = tempfile::tempdir().unwrap();
    printed(
        showcase("--headless --cpu --upscaler spatial --size 96x54 --frames 5 --every 2 --save").arg(folder.path()),
    );
    let [first, second] = ["0001.png", "0003.png"].map(|name| std::fs::read(folder.path().join(name)).unwrap());
    assert!(first.starts_with(b"\x89PNG") && first != second);
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 2);
    let none =
        showcase("--headless --cpu --size 96x54 --frames 1 --every 2 --save").arg(folder.path()).output().unwrap();
    assert!(!none.status.success() && String::from_utf8_lossy(&none.stderr).contains("would save none"));
}

#[test]
fn the_gap_is_timed_on_frames_that_are_right() {
    let report = printed(showcase("--gap --cpu --size 96x54 --frames 4").env("WGPU_VALIDATION", "1"));
    let rows: Vec<_> = report.lines().filter(|line| line.starts_with("host+worker")).collect();
    assert!(rows.len() == 2 && rows.iter().all(|row| row.ends_with(" 0")), "{report}");
}
