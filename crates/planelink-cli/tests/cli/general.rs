//! What holds for every subcommand.

use crate::support::{planelink, succeeds};

#[test]
fn completions_exist_for_the_common_shells() {
    for shell in ["bash", "zsh", "fish", "powershell"] {
        assert!(succeeds(planelink().args(["completions", shell])).contains("completions"), "{shell}");
    }
}

#[test]
fn a_closed_pipe_is_no_error() {
    for args in [&["completions", "bash"][..], &["--help"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        succeeds(planelink().args(args).stdout(writer));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_standard_output_is_an_error() {
    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    let error = crate::support::fails(planelink().args(["completions", "bash"]).stdout(full));
    assert!(error.contains("standard output"), "{error}");
}
