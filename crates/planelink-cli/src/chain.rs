//! The options that name a chain of effects, and its values.

use std::path::PathBuf;

use clap::{ArgMatches, Args, Command, FromArgMatches};
use planelink::publish::Mode;
use planelink_effects::{Effect, Setting};

#[derive(Args)]
#[group(skip)]
struct Flags {
    /// A built-in effect, which `planelink inspect` lists, or FILE:ENTRY in .cu source, PTX, a cubin, a fatbin or an AMD code object. With no ENTRY, the kernel has the file's name. Effects run in the order given
    #[arg(long, value_name = "EFFECT")]
    kernel: Vec<Effect>,

    /// A shader in mpv's format, such as Anime4K or FSR, or a .cube colour table. It runs on any GPU
    #[arg(long, value_name = "FILE")]
    shader: Vec<PathBuf>,
    /// An ONNX network, which runs on any GPU, or a recording from planelink.export, whose code is run
    #[arg(long, value_name = "FILE")]
    model: Vec<PathBuf>,

    /// Have another process do the work, such as Python with planelink.connect(NAME). The planes are colour and output
    #[arg(long, value_name = "NAME")]
    publish: Vec<String>,

    /// A value for the effects: a number, or up to 16 with commas between. sharpen.strength=1 or 2.strength=1 is for one effect alone
    #[arg(long, value_name = "NAME=VALUE")]
    set: Vec<Setting>,
}

pub struct Choice {
    /// In the order of their options.
    pub effects: Vec<Effect>,
    pub settings: Vec<Setting>,
}

impl FromArgMatches for Choice {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let Flags { kernel, shader, model, publish, set } = Flags::from_arg_matches(matches)?;
        let places = ["kernel", "shader", "model", "publish"]
            .into_iter()
            .flat_map(|flag| matches.indices_of(flag).into_iter().flatten());
        let files = shader.into_iter().map(Effect::Shader).chain(model.into_iter().map(Effect::Model));
        let published = publish.into_iter().map(|name| Effect::Publish { name, mode: Mode::EveryFrame });
        let mut placed = Vec::from_iter(places.zip(kernel.into_iter().chain(files).chain(published)));
        placed.sort_by_key(|(place, _)| *place);
        Ok(Self { effects: placed.into_iter().map(|(_, effect)| effect).collect(), settings: set })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|new| *self = new)
    }
}

impl Args for Choice {
    fn augment_args(command: Command) -> Command {
        Flags::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Flags::augment_args_for_update(command)
    }
}
