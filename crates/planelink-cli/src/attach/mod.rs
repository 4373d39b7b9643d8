//! `planelink attach`: starts a program with the layer in it.

mod files;
mod opengl;
pub mod watch;

use std::{
    env,
    ffi::OsString,
    io::ErrorKind,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Command, ExitCode},
};

use anyhow::{anyhow, ensure};
use planelink::{Compute, Options, Route, vulkan::Headless};
use planelink_effects::Effect;
use planelink_guest::{ATTACH, Scale, Settings, Trigger, WORK_KEYS, profiles_path, report, try_out, variable};

use crate::{
    chain,
    choices::{ComputeChoice, route_parser},
    game, output,
};

const EXAMPLES: &str = "\
Examples:
  planelink attach --kernel sharpen -- vkcube
  planelink attach --shader crt.glsl --set strength=0.4 -- vkcube
  planelink attach --scale fit -- game                 fill the screen from the window that the game has
  planelink attach --opengl --kernel sharpen -- glxgears
  planelink attach --scale 2 --kernel edge-upscale --kernel sharpen -- game
  planelink attach --model sr.onnx -- game
  planelink attach --publish game -- game
  planelink attach --ngx -- game                       the temporal upscaler in place of DLSS
  planelink attach --ngx --model mine.onnx -- game
  planelink attach --ngx --set-up ~/Games/Some         once, for a Windows game that has OptiScaler
  planelink attach --kernel sharpen -- %command%       in Steam's launch options

A mistake in the work is an error before the program starts. A file is loaded again when it
changes. The program's output and exit status pass through. If the work cannot run, there is one
line on standard error, and the frames are left unchanged. A game's anti-cheat may ban you for
any layer.";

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

    /// Show the program's picture N times as large, or with `fit` as large as the screen. With --ngx, have the game draw N times smaller [default: a model's own, or 1]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    scale: Option<Scale>,

    /// Have an OpenGL program draw through Mesa's Zink, so that it gets the effects too
    #[arg(long)]
    opengl: bool,

    /// What switches the work off and on: a key such as F9 or Ctrl+Shift+E, SIGUSR1, SIGUSR2, or none [default: Home]
    #[arg(long, value_name = "KEY")]
    toggle: Option<Trigger>,

    /// What shows the GPU time of each effect [default: Ctrl+Shift+F9]
    #[arg(long, value_name = "KEY")]
    times_key: Option<Trigger>,

    /// What splits the view, with the effects on the right half alone [default: Ctrl+Shift+F10]
    #[arg(long, value_name = "KEY")]
    split_key: Option<Trigger>,

    /// What saves the frame, before and after the effects [default: Ctrl+Shift+F11]
    #[arg(long, value_name = "KEY")]
    save_key: Option<Trigger>,

    /// Where frames are saved [default: ~/Pictures, or else the home]
    #[arg(long, value_name = "FOLDER")]
    save_to: Option<PathBuf>,

    /// Put no notices on the screen
    #[arg(long)]
    no_notices: bool,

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

    /// Put nvngx.dll into a Windows game's folder, and set the keys in its OptiScaler.ini. No program is started
    #[arg(long, value_name = "FOLDER", conflicts_with = "command")]
    set_up: Option<PathBuf>,

    /// The folder of the Windows archive, to take nvngx.dll from [default: the one that came with this command]
    #[arg(long, value_name = "FOLDER", requires = "set_up", conflicts_with = "command")]
    from: Option<PathBuf>,

    /// Undo that. What you have changed since stays
    #[arg(long, value_name = "FOLDER", conflicts_with_all = ["command", "set_up"])]
    undo_set_up: Option<PathBuf>,

    /// The program, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

impl Args {
    /// The keys of a profile that the options set, and those that they take away.
    fn keys(&self) -> Vec<(&'static str, Option<String>)> {
        fn text(value: Option<impl ToString>) -> Option<String> {
            value.map(|value| value.to_string())
        }
        // The program may change its folder.
        let here = env::current_dir().unwrap_or_default();
        let (effects, mut all) =
            (Vec::from_iter(self.chain.effects.iter().map(|effect| effect.clone().within(&here))), Vec::new());
        if !effects.is_empty() {
            // Work that the environment names would clash with this.
            all.extend(WORK_KEYS.map(|key| (key, (key == "chain").then(|| Effect::to_list(&effects)))));
        }
        let publishes = effects.iter().any(|effect| matches!(effect, Effect::Publish { .. }));
        let settings = Vec::from_iter(self.chain.settings.iter().map(ToString::to_string));
        let given = [
            ("latest", text(publishes.then_some(self.latest))),
            ("ngx", text(self.ngx.then_some(true))),
            ("set", Some(settings.join(";")).filter(|joined| !joined.is_empty())),
            ("scale", text(self.scale)),
            ("toggle", text(self.toggle)),
            ("times_key", text(self.times_key)),
            ("split_key", text(self.split_key)),
            ("save_key", text(self.save_key)),
            ("save_to", self.save_to.as_ref().map(|folder| planelink_effects::path_as_text(&here.join(folder)))),
            ("notices", text(self.no_notices.then_some(false))),
            ("compute", text(self.compute)),
            ("route", text(self.route)),
        ];
        all.extend(given.into_iter().filter(|(_, value)| value.is_some()));
        all
    }
}

/// What the program will draw on. Neither holds where there is no device.
struct Gpu {
    is_cpu: bool,
    is_not_nvidia: bool,
}

/// Compiles the work that the program will get, as far as that is known. With no device only its files are read.
fn check(settings: Option<&Settings>) -> anyhow::Result<Gpu> {
    let device = Headless::builder().open().ok();
    let open = |options| Some(device.as_ref()?.device().link(options));
    settings.map_or(Ok(()), |settings| try_out(settings, open))?;
    let link = open(Options::new().compute(Compute::Cpu)).and_then(Result::ok);
    Ok(Gpu {
        is_cpu: link.is_some_and(|link| link.shader_support().is_ok_and(|support| support.is_cpu)),
        is_not_nvidia: device.as_ref().is_some_and(|device| !game::is_nvidia(device.device().info())),
    })
}

fn add_layer(command: &mut Command, with_ngx: bool) -> anyhow::Result<()> {
    let files::Unpacked { build, folders: [layer, ngx] } = files::unpack()?;
    // An installed layer may be of another build.
    command.env(files::BUILD, build).env_remove(ATTACH);
    let mut put_first = |name, first: PathBuf, usual: Option<&str>| {
        let others = env::var_os(name).filter(|folders| !folders.is_empty()).or(usual.map(Into::into));
        env::join_paths([first].into_iter().chain(others.iter().flat_map(env::split_paths)))
            .map(|all| _ = command.env(name, all))
    };
    // Every loader, and Steam's container, looks for implicit layers in these.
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
    if let Some(folder) = &args.set_up {
        return game::set_up(folder, args.from);
    }
    if let Some(folder) = &args.undo_set_up {
        return game::undo(folder);
    }
    // In Steam's launch options the game is among the last words.
    let words = Vec::from_iter(args.command.iter().map(|word| word.to_string_lossy().into_owned()));
    let keys = args.keys();
    let settings = Settings::for_child(&words, &keys).map_err(|why| anyhow!(why))?;
    ensure!(
        settings.is_some() || profiles.exists(),
        "name the work with --shader, --model, --kernel, --publish, --scale or --ngx, or in {}",
        profiles.display()
    );
    ensure!(
        Path::new(&args.command[0]).file_name().is_none_or(|name| name != "flatpak"),
        "a Flatpak sees none of this command's files; for Steam, copy the command and the effects into \
         ~/.var/app/com.valvesoftware.Steam, and give their whole paths in the game's launch options"
    );
    let gpu = check(settings.as_ref())?;
    let is_ngx = settings.is_some_and(|settings| settings.ngx);

    let mut command = Command::new(&args.command[0]);
    command.args(&args.command[1..]);
    for (key, value) in keys {
        match value {
            Some(value) => command.env(variable(key), value),
            None => command.env_remove(variable(key)),
        };
    }
    if args.opengl {
        opengl::use_zink(&mut command, gpu.is_cpu);
    }
    match add_layer(&mut command, is_ngx) {
        Err(error) => output::note(format_args!("planelink: {}; frames are left unchanged", output::one_line(&error))),
        // With no watcher, only the explanations are lost.
        Ok(()) => _ = command.envs(watch::start(is_ngx).map(|file| (report::VARIABLE, file))),
    }
    if is_ngx {
        // Under Proton, nvngx.dll would look in the Windows profile.
        command.env("PLANELINK_PROFILES", &profiles);
        let is_unset = |(name, _): &(&str, &str)| gpu.is_not_nvidia && env::var_os(name).is_none();
        command.envs(game::PROTON_DISGUISE.into_iter().filter(is_unset));
    }
    let error = command.exec();
    // As a shell has them.
    let status = if error.kind() == ErrorKind::NotFound { 127 } else { 126 };
    output::error(&anyhow::Error::new(error).context(format!("{} cannot be started", args.command[0].display())));
    Ok(ExitCode::from(status))
}
