//! The command, run as its users run it. One module for each subcommand.

#[cfg(target_os = "linux")]
mod bench_copies;
#[cfg(target_os = "linux")]
mod bench_frame;
mod capture;
#[cfg(target_os = "linux")]
mod game;
mod general;
#[cfg(target_os = "linux")]
mod help;
#[cfg(unix)]
mod kernels;
#[cfg(target_os = "linux")]
mod manual;
#[cfg_attr(not(unix), allow(dead_code, reason = "some of its users need Unix"))]
mod pictures;
mod probe;
mod run;
mod support;
