//! `planelink bench`: the benchmarks.

mod copies;
mod frame;
mod model;
mod profile;
mod results;

use std::process::ExitCode;

/// Time the reference frame, a model, or the copies that frames are made of
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    benchmark: Benchmark,
}

#[derive(clap::Subcommand)]
enum Benchmark {
    Frame(frame::Args),
    Copies(copies::Args),
    Model(model::Args),
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    match args.benchmark {
        Benchmark::Frame(args) => frame::run(args),
        Benchmark::Copies(args) => copies::run(args),
        Benchmark::Model(args) => model::run(args),
    }
}
