//! The command, run as its users run it. One module for each subcommand.

mod general;
#[cfg(unix)]
mod kernels;
mod pictures;
mod probe;
mod run;
mod support;
