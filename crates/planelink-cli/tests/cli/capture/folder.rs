//! A folder to work in, and the command run there.

use std::path::PathBuf;
use std::process::{Command, Output};

use serde_json::Value;

use crate::support::planelink;

pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), bytes).unwrap();
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    /// Any program, with its arguments separated by spaces.
    pub fn program(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let name = words.next().unwrap();
        let mut command = if name == "planelink" { planelink() } else { Command::new(name) };
        command.args(words).current_dir(self.0.path());
        command
    }

    pub fn planelink(&self, line: &str) -> Command {
        self.program(&format!("planelink {line}"))
    }
}

/// Runs a command that must exit with this code, and gives its standard output and error.
#[track_caller]
pub fn exits(code: i32, command: &mut Command) -> (String, String) {
    let Output { status, stdout, stderr } = command.output().unwrap();
    let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert_eq!(status.code(), Some(code), "{command:?}\n{stdout}{stderr}");
    (stdout, stderr)
}

#[track_caller]
pub fn json(code: i32, command: &mut Command) -> Value {
    serde_json::from_str(&exits(code, command.arg("--json")).0).unwrap()
}

/// One field of each launch of a report.
pub fn each(report: &Value, field: &str) -> Vec<Value> {
    report["launches"].as_array().unwrap().iter().map(|launch| launch[field].clone()).collect()
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no `{part}` in: {text}");
}

pub fn floats(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

/// Captures one frame of `planelink run`, sees that its picture is as it is alone, and replays it.
#[cfg(target_os = "linux")]
pub fn check_own_frame(folder: &Folder, options: &str, command: impl Fn(&str) -> Command) {
    folder.write("first", super::FIRST_VERSION);
    exits(0, &mut folder.planelink("inspect first --launch 3 --buffer 0 -fo in.png"));
    exits(0, &mut command(&format!("planelink run in.png -o alone.png {options}")));
    let run = format!("run in.png -o hooked.png {options}");
    exits(0, command("planelink capture -fo c --").arg(planelink().get_program()).args(run.split(' ')));
    assert!(folder.read("alone.png") == folder.read("hooked.png"));
    let buffers = each(&json(0, &mut folder.planelink("inspect c")), "buffers");
    assert!(buffers[0].as_array().unwrap().iter().any(|buffer| buffer["changed"] == true), "{buffers:?}");
    assert_eq!(each(&json(0, &mut command("planelink replay c")), "verdict"), ["same"], "{options}");
}
