//! Says why a program got no effect. The layer cannot, since it is not in such a program.
//!
//! The command becomes the program, so that signals and the exit status need no passing on. This runs beside it as an
//! orphan, which the program never sees as a child. It ends as soon as the layer reports that it has frames.

use std::{
    collections::HashMap,
    fs,
    io::Read,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use planelink_guest::report::{self, Event};

use crate::output;

/// It looks often at first, and then seldom.
const LOOK_EVERY: [Duration; 2] = [Duration::from_millis(40), Duration::from_secs(1)];
const EAGER_FOR: Duration = Duration::from_secs(3);
/// How long a process has loaded only what the layer cannot reach before that is said. A launcher's helpers often do,
/// so they get longer than the program itself.
const SURE_AFTER: [Duration; 2] = [Duration::from_millis(300), Duration::from_secs(15)];
const OPENGL_DRIVERS: [&str; 2] = ["/libGLX_", "/libEGL_"];

/// What the command passes to this process.
#[derive(clap::Args)]
pub struct Args {
    program: u32,
    report: PathBuf,
    #[arg(long)]
    ngx: bool,
}

/// Starts the watcher for this process, and returns the file that the layer is to report in.
pub fn start(is_ngx: bool) -> anyhow::Result<PathBuf> {
    let report = tempfile::Builder::new().prefix("planelink-report-").tempfile()?.into_temp_path();
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", r#""$0" "$@" &"#]).arg(std::env::current_exe()?).arg("attach-watch");
    shell.arg(std::process::id().to_string()).arg(&report).args(is_ngx.then_some("--ngx"));
    shell.current_dir("/").env_remove("LD_PRELOAD").stdin(Stdio::null()).stdout(Stdio::null()).status()?;
    Ok(report.keep()?)
}

/// Those that have the report's name among their variables, wherever they have been reparented.
fn processes(report: &Path) -> Vec<u32> {
    let mark = [report::VARIABLE.as_bytes(), b"=", report.as_os_str().as_encoded_bytes()].concat();
    let has_mark = |id: &u32| {
        fs::read(format!("/proc/{id}/environ")).is_ok_and(|all| all.split(|byte| *byte == 0).any(|pair| pair == mark))
    };
    let all = fs::read_dir("/proc").into_iter().flatten().flatten();
    all.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).filter(has_mark).collect()
}

fn is_running(id: u32) -> bool {
    let state = fs::read_to_string(format!("/proc/{id}/stat")).unwrap_or_default();
    state.rsplit_once(") ").is_some_and(|(_, rest)| !rest.starts_with(['Z', 'X']))
}

/// Why the layer cannot reach what this process draws, if it seems to draw at all.
fn obstacle(id: u32) -> Option<String> {
    const CLASS_32: u8 = 1;
    let maps = String::from_utf8_lossy(&fs::read(format!("/proc/{id}/maps")).ok()?).into_owned();
    let (has_vulkan, has_opengl) =
        (maps.contains("/libvulkan.so"), OPENGL_DRIVERS.iter().any(|name| maps.contains(name)));
    let (name, mut header) = (fs::read_to_string(format!("/proc/{id}/comm")).ok()?, [0; 5]);
    fs::File::open(format!("/proc/{id}/exe")).and_then(|mut file| file.read_exact(&mut header)).ok()?;
    let name = name.trim_end();
    if header[4] == CLASS_32 && (has_vulkan || has_opengl) {
        return Some(format!(
            "{name} is a 32-bit program, which the layer cannot enter; under Proton, PROTON_USE_WOW64=1 makes it a 64-bit one"
        ));
    }
    (has_opengl && !has_vulkan).then(|| {
        format!("{name} has loaded OpenGL and not Vulkan; if it draws with that, it gets no effect without --opengl")
    })
}

fn verdict(report: &str, is_ngx: bool) -> &'static str {
    match (is_ngx, Event::NgxStarted.is_in(report), Event::Instance.is_in(report)) {
        (true, true, _) => {
            "the game started NGX but had no frame upscaled; choose DLSS in its settings, or in OptiScaler's"
        }
        (true, false, true) => {
            "the game ended without having called NGX; a Windows game needs OptiScaler and --set-up, which \
             `planelink probe --game FOLDER` checks, and any game needs DLSS chosen in its settings"
        }
        (_, _, true) => "the program ended without having shown a frame through Vulkan, so it got no effect",
        (_, _, false) => {
            "the layer was never loaded, so there was no effect; the program may not use Vulkan, may run in a sandbox, \
             or may have had a launcher that was already running start the game"
        }
    }
}

pub fn run(Args { program, report, ngx }: Args) -> anyhow::Result<std::process::ExitCode> {
    let (started, goal) = (Instant::now(), if ngx { Event::NgxEvaluated } else { Event::Swapchain });
    let (mut suspects, mut has_spoken) = (HashMap::new(), false);
    let last_word = loop {
        let (is_alive, related) = (is_running(program), processes(&report));
        let told = fs::read_to_string(&report).unwrap_or_default();
        if goal.is_in(&told) {
            break None;
        }
        if !is_alive && related.is_empty() {
            // A command that ends at once never meant to draw.
            let may_have_drawn = started.elapsed() > EAGER_FOR || ngx && !told.is_empty();
            break (may_have_drawn && !has_spoken).then(|| verdict(&told, ngx));
        }
        for id in related.into_iter().filter(|_| !Event::Swapchain.is_in(&told)) {
            let Some(why) = obstacle(id).filter(|_| !has_spoken) else { continue };
            if suspects.entry(id).or_insert_with(Instant::now).elapsed() >= SURE_AFTER[usize::from(id != program)] {
                output::note(format_args!("planelink: {}", output::escaped(why)));
                has_spoken = true;
            }
        }
        std::thread::sleep(LOOK_EVERY[usize::from(started.elapsed() > EAGER_FOR)]);
    };
    last_word.inspect(|why| output::note(format_args!("planelink: {why}")));
    fs::remove_file(&report)?;
    Ok(std::process::ExitCode::SUCCESS)
}
