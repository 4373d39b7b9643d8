//! One running `ffmpeg`.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread::{self, JoinHandle};

use anyhow::{Context, anyhow, ensure};

/// The first lines name the cause, and a damaged file can draw one for each frame.
const MOST_LINES: usize = 3;

/// A name that cannot be taken for an option or a protocol.
pub fn as_file(path: &Path) -> OsString {
    [std::ffi::OsStr::new("file:"), path.as_os_str()].into_iter().collect()
}

/// The options that read a file. A playlist in it can name other files, but nothing on a network.
pub fn input(path: &Path) -> [OsString; 4] {
    ["-protocol_whitelist".into(), "file".into(), "-i".into(), as_file(path)]
}

pub fn not_started(program: &str, error: io::Error) -> anyhow::Error {
    anyhow!("a video needs {program}, which cannot be started: {error}; install ffmpeg")
}

pub struct Process {
    pub child: Child,
    said: Option<JoinHandle<Vec<String>>>,
}

impl Process {
    pub fn command() -> Command {
        let mut command = Command::new("ffmpeg");
        command.args(["-nostdin", "-v", "error"]).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
        command
    }

    /// `is_taken` sees each line of its errors, and says whether it is something else.
    pub fn start(
        command: &mut Command,
        mut is_taken: impl FnMut(&str) -> bool + Send + 'static,
    ) -> anyhow::Result<Self> {
        let mut child = command.spawn().map_err(|error| not_started("ffmpeg", error))?;
        super::tuning::widen_pipes(&child);
        let lines =
            BufReader::new(child.stderr.take().context("ffmpeg has no pipe")?).split(b'\n').map_while(Result::ok);
        let said = thread::spawn(move || {
            let errors =
                lines.map(|line| String::from_utf8_lossy(&line).trim().to_owned()).filter(|line| !is_taken(line));
            errors.enumerate().filter(|(index, _)| *index < MOST_LINES).map(|(_, line)| line).collect()
        });
        Ok(Self { child, said: Some(said) })
    }

    /// Waits for it. If it succeeds, returns what it complained of on the way.
    pub fn finish(&mut self) -> anyhow::Result<String> {
        let status = self.child.wait()?;
        let said = self.said.take().and_then(|said| said.join().ok()).unwrap_or_default().join("; ");
        ensure!(status.success(), "ffmpeg failed, with {status}: {said}");
        Ok(said)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
