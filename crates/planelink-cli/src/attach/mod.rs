//! `planelink attach`: starts a program with the layer in it.

mod files;

use std::{
    env,
    ffi::OsString,
    io::ErrorKind,
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Command, ExitCode},
};

use anyhow::ensure;
use planelink::Route;
use planelink_effects::{Effect, Setting};
use planelink_guest::{ATTACH, Toggle, parse_scale, profiles_path, variable};
use planelink_model::Model;

use crate::{
    choices::{ComputeChoice, route_parser},
    output,
};

const EXAMPLES: &str = "\
Examples:
  planelink attach --kernel sharpen -- vkcube
  planelink attach --kernel crt.cu:crt --set strength=0.4 -- vkcube
  planelink attach --scale 1.5 -- game
  planelink attach --model sr.plmodel --scale 2 -- game
  planelink attach --publish game -- game
  planelink attach --ngx -- game                       the temporal upscaler in place of DLSS
  planelink attach --ngx --model mine.plmodel -- game
  planelink attach --kernel sharpen -- %command%       in Steam's launch options

The program's output and exit status pass through. If the work cannot run, there is one line on
standard error, and the frames are left unchanged. A game's anti-cheat may ban you for any layer.";

/// Run a kernel, a model or Python on any Vulkan program's frames
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// sharpen, edge-upscale, upscale, or FILE:ENTRY as for `run`; with --ngx also temporal. A file is loaded again when it changes
    #[arg(long, group = "work")]
    kernel: Option<Effect>,

    /// A network that planelink.export recorded from PyTorch. Its code is run
    #[arg(long, value_name = "FILE", group = "work")]
    model: Option<PathBuf>,

    /// Have another process do the work, such as Python with planelink.connect(NAME). The planes are colour and output
    #[arg(long, value_name = "NAME", group = "work")]
    publish: Option<String>,

    /// Answer the game's DLSS calls with the work, which also gets depth, motion and jitter [default work: temporal]
    #[arg(long)]
    ngx: bool,

    /// Never wait for that process: show the newest output that it has finished, or the frame itself if it only reads
    #[arg(long, requires = "publish")]
    latest: bool,

    /// A value for the work: a number, or up to 16 with commas between. May be repeated
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = |text: &str| text.parse::<Setting>().map(|_| text.to_owned()))]
    settings: Vec<String>,

    /// Have the program draw N times smaller, and the work fill the window [default: a model's own, or 1]
    #[arg(long, value_name = "N", value_parser = parse_scale, allow_negative_numbers = true)]
    scale: Option<f64>,

    /// What switches the work off and on: a key such as F9, SIGUSR1, SIGUSR2, or none [default: Home]
    #[arg(long, value_name = "KEY")]
    toggle: Option<Toggle>,

    /// The back end that runs the kernel [default: auto]
    #[arg(long)]
    compute: Option<ComputeChoice>,

    /// Take this route or none, instead of taking the fastest
    #[arg(long, value_name = "MEMORY+SYNC", value_parser = route_parser())]
    route: Option<Route>,

    /// Put the layer among your implicit ones, where PLANELINK_ATTACH=1 turns it on for programs that have a profile
    #[arg(long, exclusive = true)]
    install: bool,

    /// Take it out again. Your profiles stay
    #[arg(long, exclusive = true)]
    uninstall: bool,

    /// The program, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

impl Args {
    fn effect(&self) -> Option<Effect> {
        let named = self.model.clone().map(Effect::Model).or(self.kernel.clone());
        // The program may change its folder.
        named.map(|effect| effect.within(&env::current_dir().unwrap_or_default()))
    }

    fn variables(&self) -> Vec<(String, Option<OsString>)> {
        let text = |value: Option<String>| value.map(OsString::from);
        let (effect, mut all) = (self.effect(), Vec::new());
        let model = if let Some(Effect::Model(path)) = &effect { Some(path) } else { None };
        if effect.is_some() || self.publish.is_some() {
            // Work that the environment names would clash with this.
            all.extend([
                ("kernel", text(effect.as_ref().filter(|_| model.is_none()).map(Effect::to_string))),
                ("model", model.map(Into::into)),
                ("publish", text(self.publish.clone())),
            ]);
        }
        let given = [
            ("latest", self.publish.as_ref().map(|_| self.latest.to_string())),
            ("ngx", self.ngx.then(|| true.to_string())),
            ("set", Some(self.settings.join(";")).filter(|joined| !joined.is_empty())),
            ("scale", self.scale.or_else(|| scale_of(model?)).map(|scale| scale.to_string())),
            ("toggle", self.toggle.map(|toggle| toggle.to_string())),
            ("compute", self.compute.map(|compute| compute.to_string())),
            ("route", self.route.map(|route| route.to_string())),
        ];
        all.extend(given.into_iter().filter(|(_, value)| value.is_some()).map(|(key, value)| (key, text(value))));
        all.into_iter().map(|(key, value)| (variable(key), value)).collect()
    }
}

/// The layer reports a file that cannot be read.
fn scale_of(model: &PathBuf) -> Option<f64> {
    let summary = Model::open(model).ok()?.summary();
    Some(f64::from(summary.programs[0].outputs[0].width) / f64::from(summary.programs[0].inputs[0].width))
        .filter(|scale| *scale >= 1.0)
}

fn add_folders(command: &mut Command, with_ngx: bool) -> anyhow::Result<()> {
    let [layer, ngx] = files::unpack()?;
    let mut put_first = |name, first: PathBuf, usual: Option<&str>| {
        let others = env::var_os(name).filter(|folders| !folders.is_empty()).or(usual.map(Into::into));
        env::join_paths([first].into_iter().chain(others.iter().flat_map(env::split_paths)))
            .map(|all| _ = command.env(name, all))
    };
    // Every loader, and Steam's container, looks for implicit layers in these, and before it looks for an installed one.
    put_first("XDG_CONFIG_DIRS", layer, Some("/etc/xdg"))?;
    if with_ngx {
        put_first("LD_LIBRARY_PATH", ngx, None)?;
    }
    Ok(())
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let profiles = profiles_path().unwrap_or_default();
    if args.install {
        output::line(format_args!("installed {}", files::install()?.display()))?;
        output::line(format_args!("{ATTACH}=1 turns it on, for the programs that {} names", profiles.display()))?;
        return Ok(ExitCode::SUCCESS);
    }
    if args.uninstall {
        output::line(if files::uninstall()? { "uninstalled" } else { "it was not installed" })?;
        return Ok(ExitCode::SUCCESS);
    }
    if let Some(effect) =
        args.effect().filter(|effect| effect.keeps_size() && args.scale.is_some_and(|scale| scale > 1.0))
    {
        anyhow::bail!("{effect} keeps the size, so it takes no --scale");
    }
    let variables = args.variables();
    let is_given =
        |key| variables.iter().any(|(name, _)| *name == variable(key)) || env::var_os(variable(key)).is_some();
    ensure!(
        ["kernel", "model", "publish", "scale", "ngx"].into_iter().any(is_given) || profiles.exists(),
        "name the work with --kernel, --model, --publish, --scale or --ngx, or in {}",
        profiles.display()
    );

    let mut command = Command::new(&args.command[0]);
    command.args(&args.command[1..]).env(ATTACH, "1");
    for (name, value) in variables {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    if let Err(error) = add_folders(&mut command, args.ngx) {
        output::note(format_args!("planelink: {}; frames are left unchanged", output::one_line(&error)));
    }
    if args.ngx {
        // Under Proton, nvngx.dll would look in the Windows profile.
        command.env("PLANELINK_PROFILES", &profiles);
    }
    let error = command.exec();
    // As a shell has them.
    let status = if error.kind() == ErrorKind::NotFound { 127 } else { 126 };
    output::error(&anyhow::Error::new(error).context(format!("{} cannot be started", args.command[0].display())));
    Ok(ExitCode::from(status))
}
