//! The `planelink` command. Each subcommand is one module with an `Args` and a `run`.
//!
//! The command line is public. The crate has no library.

#[cfg(target_os = "linux")]
mod attach;
mod bench;
mod capture;
mod chain;
mod choices;
mod completions;
mod drafts;
mod effect;
#[cfg(target_os = "linux")]
mod game;
mod graphics;
mod images;
mod model;
mod output;
mod probe;
mod report;
mod run;
mod staged;
mod video;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

const EXAMPLES: &str = "\
Examples:
  planelink probe                         find out what works on this machine
  planelink run photo.jpg -o large.png    upscale an image by the fastest route
  planelink attach --scale 2 -- vkcube    upscale any Vulkan program's frames
  planelink help run                      a subcommand's options and examples";

/// Runs shaders, kernels and networks on a renderer's frames, and probes, times, captures and replays that work.
#[derive(Parser)]
#[command(name = "planelink", bin_name = "planelink", version, max_term_width = 110, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Args),
    #[cfg(target_os = "linux")]
    Attach(attach::Args),
    #[cfg(target_os = "linux")]
    #[command(hide = true)]
    AttachWatch(attach::watch::Args),
    Probe(probe::Args),
    Bench(bench::Args),
    #[command(flatten)]
    Capture(capture::Command),
    Completions(completions::Args),
}

fn in_any_case(command: clap::Command) -> clap::Command {
    command
        .mut_args(|argument| if argument.get_action().takes_values() { argument.ignore_case(true) } else { argument })
        .mut_subcommands(in_any_case)
}

fn parse(arguments: impl Iterator<Item = std::ffi::OsString>) -> Result<Cli, clap::Error> {
    Cli::from_arg_matches(&in_any_case(Cli::command()).try_get_matches_from(arguments)?)
}

fn main() -> ExitCode {
    let parsed = parse(std::env::args_os()).unwrap_or_else(|error| {
        // The message quotes the arguments, so it is made again from ones that are safe on a terminal.
        let safe = std::env::args_os().map(|argument| output::escaped(argument.display()).into());
        parse(safe).err().unwrap_or_else(|| clap::Error::new(error.kind())).exit()
    });
    let outcome = match parsed.command {
        Command::Run(args) => run::run(args),
        #[cfg(target_os = "linux")]
        Command::Attach(args) => attach::run(args),
        #[cfg(target_os = "linux")]
        Command::AttachWatch(args) => attach::watch::run(args),
        Command::Probe(args) => probe::run(args),
        Command::Bench(args) => bench::run(args),
        Command::Capture(command) => capture::run(command),
        Command::Completions(args) => completions::run(args),
    };
    outcome.unwrap_or_else(|error| {
        output::error(&error);
        ExitCode::FAILURE
    })
}
