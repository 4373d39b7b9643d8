//! Runs one part of the probe in a process of its own, so that a driver that aborts or hangs costs only that part.

use std::fs::File;
use std::io::{Read, Seek};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::Context;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::output;

/// Drivers and layers print what they like, so the answer is marked.
const MARK: &str = "planelink-probe-answer: ";
/// Set for a child alone. A hidden option would still be offered by completions.
const PART_VARIABLE: &str = "PLANELINK_INTERNAL_PROBE_PART";
const POLL: Duration = Duration::from_millis(5);
/// A process that is stuck in the kernel's driver cannot be killed, so it is not waited for any longer.
const TIME_TO_DIE: Duration = Duration::from_secs(2);
const MOST_LOG_BYTES: usize = 8000;

pub struct Children {
    limit: Duration,
    /// Each part that printed more than its answer, and the end of what that was.
    pub logs: Vec<(String, String)>,
}

/// What this process is to try, if it is a child: `graphics`, a back end or a route.
pub fn part() -> Option<String> {
    std::env::var(PART_VARIABLE).ok()
}

/// Gives a child's answer to its parent.
pub fn answer(value: &impl Serialize) -> anyhow::Result<()> {
    output::line(format_args!("\n{MARK}{}", serde_json::to_string(value)?))
}

impl Children {
    pub fn new(limit: Duration) -> Self {
        Self { limit, logs: Vec::new() }
    }

    /// Runs this very command line again, for one part. Gives the child's answer, or what became of the child.
    pub fn ask<T: DeserializeOwned>(&mut self, part: &str) -> anyhow::Result<Result<T, String>> {
        // Unlike a pipe, a file never blocks the child, and ends even if the child does not.
        let mut file = tempfile::tempfile().context("cannot create a temporary file")?;
        let mut command = Command::new(std::env::current_exe()?);
        command.args(std::env::args_os().skip(1)).env(PART_VARIABLE, part);
        command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file.try_clone()?);
        let mut child = command.spawn().context("cannot start a child process")?;

        let status = wait(&mut child, self.limit)?;
        if status.is_none() {
            child.kill()?;
            wait(&mut child, TIME_TO_DIE)?;
        }
        let (answer, log) = read(&mut file)?;
        let answer = match (status, answer) {
            (Some(status), Some(answer)) if status.success() => Ok(answer),
            (None, _) => Err(format!("it hung, and was stopped after {} s", self.limit.as_secs())),
            (Some(status), _) => {
                let last_words = log.lines().last().map(|line| format!(", after printing: {line}")).unwrap_or_default();
                Err(format!("the process died with {status}{last_words}"))
            }
        };
        if !log.is_empty() {
            self.logs.push((part.to_owned(), log));
        }
        Ok(answer)
    }
}

fn wait(child: &mut Child, limit: Duration) -> std::io::Result<Option<ExitStatus>> {
    let start = Instant::now();
    while child.try_wait()?.is_none() && start.elapsed() < limit {
        std::thread::sleep(POLL);
    }
    child.try_wait()
}

fn read<T: DeserializeOwned>(file: &mut File) -> std::io::Result<(Option<T>, String)> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    let answer = text.lines().find_map(|line| serde_json::from_str(line.strip_prefix(MARK)?).ok());
    let log = text.lines().filter(|line| !line.is_empty() && !line.starts_with(MARK)).collect::<Vec<_>>().join("\n");
    Ok((answer, log[log.ceil_char_boundary(log.len().saturating_sub(MOST_LOG_BYTES))..].to_owned()))
}
