//! Starts the command and reads what it says.

use std::process::{Command, Output};

/// The command under test. `scripts/gpu-suite` names another copy, as it runs far from the build.
pub fn planelink() -> Command {
    Command::new(std::env::var_os("PLANELINK_TEST_COMMAND").unwrap_or_else(|| env!("CARGO_BIN_EXE_planelink").into()))
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// Runs a command that must succeed, and returns its standard output.
#[track_caller]
pub fn succeeds(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(status.success(), "{command:?}: {status}\n{}{}", text(&stdout), text(&stderr));
    text(&stdout)
}

/// Runs a command that must fail with one line of error, and returns that line.
#[track_caller]
pub fn fails(command: &mut Command) -> String {
    let Output { status, stderr, .. } = command.output().unwrap();
    let stderr = text(&stderr);
    assert_eq!(status.code(), Some(1), "{command:?}: {stderr}");
    assert!(stderr.starts_with("error: ") && stderr.lines().count() == 1, "{command:?}: {stderr}");
    stderr
}

/// Runs a command that must succeed and print one JSON object.
#[track_caller]
pub fn json(command: &mut Command) -> serde_json::Value {
    let text = succeeds(command);
    serde_json::from_str(&text).unwrap_or_else(|error| panic!("{error} in: {text}"))
}

/// Puts the validation layer above any other. It prints to standard output, so a message makes [`json`] fail.
#[cfg(target_os = "linux")]
pub fn validated(command: &mut Command) -> &mut Command {
    // The loader passes over a layer that it cannot find, and the test would then check nothing.
    let installed = std::env::var("VK_ADD_LAYER_PATH").unwrap_or_default();
    let is_manifest = |entry: std::fs::DirEntry| entry.file_name().to_string_lossy().ends_with("validation.json");
    let has_layer = |folder: &&str| std::fs::read_dir(folder).into_iter().flatten().flatten().any(is_manifest);
    let folder = installed.split(':').find(has_layer).expect("a validation layer, as scripts/test installs");

    let variable = |name| Some(command.get_envs().find(|(set, _)| *set == name)?.1?.to_string_lossy().into_owned());
    let mut layers = "VK_LAYER_KHRONOS_validation".to_owned();
    if let (Some(others), Some(their_folder)) = (variable("VK_INSTANCE_LAYERS"), variable("VK_ADD_LAYER_PATH")) {
        layers = format!("{layers}:{others}");
        // Older loaders stack these layers in the order in which they last find them, so no other folder is searched.
        command.env("VK_LAYER_PATH", format!("{folder}:{their_folder}"));
    }
    command.env("VK_INSTANCE_LAYERS", layers).env("VK_LAYER_VALIDATE_SYNC", "1")
}
