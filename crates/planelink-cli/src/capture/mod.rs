//! The subcommands that capture, inspect, replay and compare kernel launches.

mod arguments;
mod diff;
mod import;
mod inspect;
mod launch;
mod record;
mod replay;
mod shared;

use std::process::ExitCode;

use crate::output;

#[derive(clap::Subcommand)]
pub enum Command {
    Launch(launch::Args),
    Capture(record::Args),
    Inspect(inspect::Args),
    Import(import::Args),
    Replay(replay::Args),
    Diff(diff::Args),
}

/// For `diff` and `replay`, whose 1 means "different".
const TROUBLE: u8 = 2;

pub fn run(command: Command) -> anyhow::Result<ExitCode> {
    let (outcome, failure) = match command {
        Command::Launch(args) => (launch::run(args), 1),
        Command::Capture(args) => (record::run(args), 1),
        Command::Inspect(args) => (inspect::run(args), 1),
        Command::Import(args) => (import::run(args), 1),
        Command::Replay(args) => (replay::run(args), TROUBLE),
        Command::Diff(args) => (diff::run(args), TROUBLE),
    };
    Ok(outcome.unwrap_or_else(|error| {
        match error.downcast_ref() {
            Some(planelink_capture::Error::Exists { .. }) => {
                output::error(&anyhow::anyhow!("{error}; --force replaces it"))
            }
            _ => output::error(&error),
        }
        failure.into()
    }))
}
