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

#[test]
fn a_usage_error_prints_control_characters_as_escapes() {
    const TITLE: &str = "\x1b]0;title\x07";
    for words in [&["--kernel", TITLE][..], &["--set", TITLE], &["--size", TITLE], &[&format!("--unknown{TITLE}")]] {
        let mut command = planelink();
        command.args(["run", "in.png", "-o", "out.png"]).args(words).env("CLICOLOR_FORCE", "1").env_remove("NO_COLOR");
        let said = String::from_utf8(command.output().unwrap().stderr).unwrap();
        assert!(said.contains("]0;title") && !said.contains("\x1b]") && !said.contains('\x07'), "{said:?}");
    }
}
