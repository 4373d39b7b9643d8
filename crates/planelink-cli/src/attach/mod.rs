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

use anyhow::{Context, ensure};
use planelink::Route;
use planelink_effects::{Chain, Effect};
use planelink_guest::{ATTACH, Toggle, parse_scale, profiles_path, variable};

use crate::{
    chain,
    choices::{ComputeChoice, route_parser},
    output,
};

const EXAMPLES: &str = "\
Examples:
  planelink attach --kernel sharpen -- vkcube
  planelink attach --shader crt.glsl --set strength=0.4 -- vkcube
  planelink attach --scale 1.5 -- game
  planelink attach --scale 2 --kernel edge-upscale --kernel sharpen -- game
  planelink attach --model sr.onnx --scale 2 -- game
  planelink attach --publish game -- game
  planelink attach --ngx -- game                       the temporal upscaler in place of DLSS
  planelink attach --ngx --model mine.onnx -- game
  planelink attach --kernel sharpen -- %command%       in Steam's launch options

A file is loaded again when it changes. The program's output and
exit status pass through. If the work cannot run, there is one line on standard error, and the
frames are left unchanged. A game's anti-cheat may ban you for any layer.";

/// Run effects on any Vulkan program's frames
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    chain: chain::Choice,

    /// Answer the game's DLSS calls with the work, which also gets depth, motion and jitter [default work: temporal]
    #[arg(long)]
    ngx: bool,

    /// Never wait for that process: show the newest output that it has finished, or the frame itself if it only reads
    #[arg(long, requires = "publish")]
    latest: bool,

    /// Have the program draw N times smaller, and the work fill the window [default: a model's own, or 1]
    #[arg(long, value_name = "N", value_parser = parse_scale, allow_negative_numbers = true)]
    scale: Option<f64>,

    /// What switches the work off and on: a key such as F9, SIGUSR1, SIGUSR2, or none [default: Home]
    #[arg(long, value_name = "KEY")]
    toggle: Option<Toggle>,

    /// The back end that runs kernels. With one named, the built-in effects are kernels too [default: auto]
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
    /// The layer reports a file that cannot be read, and loads it once it has been mended.
    fn check(&self) -> anyhow::Result<()> {
        let Ok(chain) = Chain::open(&self.chain.effects) else { return Ok(()) };
        ensure!(
            !chain.keeps_size() || self.scale.is_none_or(|scale| scale == 1.0),
            "{chain} keeps the size, so it takes no --scale"
        );
        self.chain.settings.iter().try_for_each(|setting| chain.check(setting).map(drop)).context("--set")
    }

    fn variables(&self) -> Vec<(String, Option<OsString>)> {
        let text = |value: Option<String>| value.map(OsString::from);
        // The program may change its folder.
        let effects =
            self.chain.effects.iter().map(|effect| effect.clone().within(&env::current_dir().unwrap_or_default()));
        let (effects, mut all) = (Vec::from_iter(effects), Vec::new());
        if !effects.is_empty() {
            // Work that the environment names would clash with this.
            all.extend([
                ("chain", text(Some(Effect::to_list(&effects)))),
                ("shader", None),
                ("kernel", None),
                ("model", None),
                ("publish", None),
            ]);
        }
        let publishes = effects.iter().any(|effect| matches!(effect, Effect::Publish { .. }));
        let settings = Vec::from_iter(self.chain.settings.iter().map(ToString::to_string));
        let given = [
            ("latest", publishes.then(|| self.latest.to_string())),
            ("ngx", self.ngx.then(|| true.to_string())),
            ("set", Some(settings.join(";")).filter(|joined| !joined.is_empty())),
            ("scale", self.scale.map(|scale| scale.to_string())),
            ("toggle", self.toggle.map(|toggle| toggle.to_string())),
            ("compute", self.compute.map(|compute| compute.to_string())),
            ("route", self.route.map(|route| route.to_string())),
        ];
        all.extend(given.into_iter().filter(|(_, value)| value.is_some()).map(|(key, value)| (key, text(value))));
        all.into_iter().map(|(key, value)| (variable(key), value)).collect()
    }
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
    args.check()?;
    let variables = args.variables();
    let is_given =
        |key| variables.iter().any(|(name, _)| *name == variable(key)) || env::var_os(variable(key)).is_some();
    ensure!(
        ["chain", "shader", "kernel", "model", "publish", "scale", "ngx"].into_iter().any(is_given)
            || profiles.exists(),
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
