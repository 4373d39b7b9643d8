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
