//! Runs a test again in a process of its own: one that it may spoil, or whose totals it measures.

use std::io::Read;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

const PART: &str = "PLANELINK_TEST_PART";
const LIMIT: Duration = Duration::from_secs(400);

/// The path of the test `$name` of this module, as the harness knows it.
macro_rules! test_name {
    ($name:ident) => {
        concat!(module_path!(), "::", stringify!($name)).trim_start_matches("faults::")
    };
}

/// Makes tests of functions that take a `Rig`: one on the stand-ins, and one on a GPU, in a child process.
/// Each runs on every setup that its filter accepts.
macro_rules! on_every_machine {
    ($($name:ident: $filter:expr),* $(,)?) => {
        mod stand_in {
            use super::*;
            $(
                #[test]
                fn $name() {
                    crate::rig::on_stand_ins($filter, super::$name);
                }
            )*
        }

        mod gpu {
            use super::*;
            $(
                #[test]
                #[ignore = "needs an NVIDIA GPU"]
                fn $name() {
                    crate::child::alone(test_name!($name), || crate::rig::on_gpu($filter, super::$name));
                }
            )*
        }
    };
}

pub fn alone(test: &str, body: impl FnOnce()) {
    let mut body = Some(body);
    each(test, &[()], |()| body.take().into_iter().for_each(|body| body()));
}

/// Gives each part a child, all at once.
pub fn each<T>(test: &str, parts: &[T], mut body: impl FnMut(&T)) {
    if let Ok(part) = std::env::var(PART) {
        return body(&parts[part.parse::<usize>().unwrap()]);
    }
    assert!(!parts.is_empty());
    std::thread::scope(|scope| (0..parts.len()).for_each(|part| drop(scope.spawn(move || run(test, part)))));
}

fn run(test: &str, part: usize) {
    let (mut reader, writer) = std::io::pipe().unwrap();
    let mut child = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", test, "--include-ignored", "--nocapture"])
        .env(PART, part.to_string())
        .stdin(Stdio::null())
        .stdout(writer.try_clone().unwrap())
        .stderr(writer)
        .spawn()
        .unwrap();
    let (sender, output) = mpsc::channel();
    std::thread::spawn(move || {
        let mut bytes = Vec::new();
        let _ = reader.read_to_end(&mut bytes);
        sender.send(String::from_utf8_lossy(&bytes).into_owned())
    });
    let output = output.recv_timeout(LIMIT).unwrap_or_else(|_| {
        child.kill().unwrap();
        output.recv().unwrap() + "\nstopped at its time limit"
    });
    let status = child.wait().unwrap();
    assert!(status.success() && output.contains(" 1 passed"), "part {part} of {test}: {status}\n{output}");
    // The harness would hide what a passing test prints.
    for line in output.lines().filter_map(|line| line.find("measured: ").map(|at| &line[at..])) {
        let _ = std::io::Write::write_all(&mut std::io::stderr(), format!("{line}\n").as_bytes());
    }
}
