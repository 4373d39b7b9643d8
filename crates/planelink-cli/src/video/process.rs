//! One running `ffmpeg`.

use std::ffi::{OsStr, OsString};
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread::{self, JoinHandle};

use anyhow::{Context, anyhow};

/// The first lines name the cause, and a damaged file can draw one for each frame.
const MOST_LINES: usize = 3;
/// ffmpeg 5.1 exits with 0 after some of these.
const WRITE_ERRORS: [&str; 4] = ["Error writing", "Error closing", "Error muxing", "av_interleaved_write_frame"];

/// A name that cannot be taken for an option or a protocol.
pub fn as_file(path: &Path) -> OsString {
    [OsStr::new("file:"), path.as_os_str()].into_iter().collect()
}

/// The options that read a file. A playlist in it can name other files, but nothing on a network.
/// A recording from a broadcast can go on for many seconds before its first whole frame.
pub fn input(path: &Path) -> impl Iterator<Item = OsString> {
    let options = "-protocol_whitelist file -analyzeduration 30M -probesize 50M -i".split(' ');
    options.map(OsString::from).chain([as_file(path)])
}

fn not_started(program: &str, error: io::Error) -> anyhow::Error {
    anyhow!("a video needs {program}, which cannot be started: {error}; install ffmpeg")
}

/// Runs `ffmpeg` or `ffprobe` to its end, and gives its output and its errors.
pub fn ask(program: &str, options: impl IntoIterator<Item = impl AsRef<OsStr>>) -> anyhow::Result<(String, String)> {
    let ran = Command::new(program).args(["-v", "error"]).args(options).stdin(Stdio::null()).output();
    let ran = ran.map_err(|error| not_started(program, error))?;
    Ok([ran.stdout, ran.stderr].map(|text| String::from_utf8_lossy(&text).trim().to_owned()).into())
}

/// How an `ffmpeg` ended.
#[derive(Default)]
pub struct Ending {
    /// Its first errors, or nothing.
    pub said: String,
    pub has_failed: bool,
}

pub struct Process {
    pub child: Child,
    listener: Option<JoinHandle<Ending>>,
}

impl Process {
    pub fn command() -> Command {
        let mut command = Command::new("ffmpeg");
        command
            .args(["-nostdin", "-v", "level+error"])
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::piped());
        command
    }

    pub fn start(command: &mut Command) -> anyhow::Result<Self> {
        let mut child = command.spawn().map_err(|error| not_started("ffmpeg", error))?;
        super::tuning::widen_pipes(&child);
        let lines =
            BufReader::new(child.stderr.take().context("ffmpeg has no pipe")?).split(b'\n').map_while(Result::ok);
        let listener = thread::spawn(move || {
            let (mut said, mut has_failed) = (Vec::new(), false);
            for line in lines.map(|line| String::from_utf8_lossy(&line).into_owned()) {
                // Encoders print more by themselves, with no such mark.
                let Some((_, text)) = line.split_once("[error] ").or(line.split_once("[fatal] ")) else { continue };
                let is_about_writing = !has_failed && WRITE_ERRORS.iter().any(|words| text.contains(words));
                said.extend((said.len() < MOST_LINES || is_about_writing).then(|| text.trim().to_owned()));
                has_failed |= is_about_writing;
            }
            Ending { said: said.join("; "), has_failed }
        });
        Ok(Self { child, listener: Some(listener) })
    }

    pub fn finish(&mut self) -> io::Result<Ending> {
        let status = self.child.wait()?;
        let ending = self.listener.take().and_then(|listener| listener.join().ok()).unwrap_or_default();
        Ok(if status.success() {
            ending
        } else {
            Ending { said: format!("{} ({status})", ending.said), has_failed: true }
        })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
