use std::{
    ffi::OsString,
    fs::{self, File},
    net::Shutdown,
    os::{
        fd::OwnedFd,
        unix::{fs::symlink, net::UnixStream},
    },
    path::PathBuf,
    process::{Child, Command},
    time::{Duration, Instant},
};

use planelink_test_display::{FOLDER, LAYER, Shown, manifest, pattern};
use planelink_test_kernels::ATTACH;

pub const PATIENCE: Duration = Duration::from_secs(90);
pub const INVERT: &str = "--kernel k.cu:invert_nearest";

const MUTED: [&str; 3] = [
    // It overlooks that a swapchain of mutable format has extended usage.
    "VUID-VkSwapchainCreateInfoKHR-imageFormat-01778",
    // The display refuses features on purpose.
    "WARNING-vkCreateDevice-FeatureNotPresent",
    // With NVIDIA's driver it reports a look-up of a video function that nothing of ours makes.
    "WARNING-vkGetDeviceProcAddr-device",
];

pub type Look = fn([f32; 3]) -> [f32; 3];
pub const UNCHANGED: Look = |colour| colour;
pub const INVERTED: Look = |[red, green, blue]| [1.0 - red, 1.0 - green, blue];

/// A program of the workspace, which lies beside the folder of the tests.
pub fn built(name: &str) -> PathBuf {
    let path = std::env::current_exe().unwrap().parent().unwrap().with_file_name(name);
    assert!(path.exists(), "{} is missing; test the whole workspace", path.display());
    path
}

pub fn send(signal: &str, process: u32) {
    assert!(Command::new("sh").args(["-c", "kill -$0 $1", signal, &process.to_string()]).status().unwrap().success());
}

/// A folder with a display, the test kernels, and a home of its own.
pub struct Desk(tempfile::TempDir);

impl Desk {
    pub fn new() -> Self {
        let desk = Self(tempfile::Builder::new().prefix("attach é ").tempdir().unwrap());
        fs::create_dir(desk.path("layers")).unwrap();
        desk.write("layers/display.json", manifest());
        symlink(built("deps/libplanelink_test_display.so"), desk.path("layers/display.so")).unwrap();
        desk.write("size", "40 24");
        desk.write("k.cu", ATTACH.source);
        desk.write("k.ptx", ATTACH.ptx);
        desk
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// A reader never sees half of it.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path("partial"), contents).unwrap();
        fs::rename(self.path("partial"), self.path(name)).unwrap();
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(built(program));
        command.current_dir(self.0.path()).env(FOLDER, self.0.path()).env("PLANELINK_LOG", self.path("log"));
        command.env("HOME", self.0.path()).env_remove("DISPLAY").env_remove("WAYLAND_DISPLAY");
        // With no X server, a picture can be enlarged only as it is under gamescope.
        command.env("GAMESCOPE_WAYLAND_DISPLAY", "gamescope-0").env("ENABLE_GAMESCOPE_WSI", "1");
        command.env("PLANELINK_NOTICES", "0");
        for name in ["XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME"] {
            command.env_remove(name);
        }
        command
    }

    /// The player, under `planelink attach`. Neither list of options has a space within one.
    pub fn attach(&self, options: &str, player_options: &str) -> Command {
        let mut command = self.command("planelink");
        command
            .arg("attach")
            .args(options.split_whitespace())
            .arg("--")
            .arg(built("player"))
            .args(player_options.split_whitespace());
        command
    }

    /// The same, where the work is not checked beforehand, as when it is named for a launcher's game.
    pub fn attach_by_profile(&self, profile: &str) -> Command {
        self.write("profiles.toml", format!("[player]\n{profile}"));
        symlink(built("player"), self.path("game")).unwrap();
        let mut command = self.command("planelink");
        command.args(["attach", "./game"]).env("PLANELINK_PROFILES", self.path("profiles.toml"));
        command
    }

    /// Puts the validation layer and the display above any layer that the command has.
    pub fn start(&self, command: &mut Command) -> Game<'_> {
        let below =
            command.get_envs().find(|pair| pair.0 == "VK_INSTANCE_LAYERS").and_then(|pair| pair.1).map(OsString::from);
        let names = ["VK_LAYER_KHRONOS_validation".into(), LAYER.into()].into_iter().chain(below);
        // Some loaders order layers by where they found them.
        let mut folders =
            Vec::from_iter(std::env::split_paths(&std::env::var_os("VK_ADD_LAYER_PATH").expect("run scripts/test")));
        folders.insert(1, self.path("layers"));
        command.env("VK_INSTANCE_LAYERS", std::env::join_paths::<_, OsString>(names).unwrap());
        command.env("VK_ADD_LAYER_PATH", std::env::join_paths(folders).unwrap());
        command.env("VK_LAYER_MESSAGE_ID_FILTER", MUTED.join(","));
        let (frames, theirs) = UnixStream::pair().unwrap();
        frames.set_read_timeout(Some(PATIENCE)).unwrap();
        let printed = File::create(self.path("printed")).unwrap();
        let child =
            command.stdin(OwnedFd::from(theirs)).stdout(printed.try_clone().unwrap()).stderr(printed).spawn().unwrap();
        command.stdin(std::process::Stdio::null());
        Game { desk: self, child, frames, scale: 1 }
    }

    pub fn play(&self, options: &str, player_options: &str) -> Game<'_> {
        self.start(&mut self.attach(options, player_options))
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }
}

pub struct Game<'a> {
    desk: &'a Desk,
    pub child: Child,
    frames: UnixStream,
    /// Where it is scaled, only the work's frames can be known texel by texel.
    pub scale: u32,
}

pub fn shows(frame: &Shown, wanted: impl Fn(u32, u32) -> [f32; 3]) -> bool {
    let mut places = (0..frame.size[1]).flat_map(|y| (0..frame.size[0]).map(move |x| (x, y)));
    places.all(|(x, y)| {
        frame.at(x, y).into_iter().zip(wanted(x, y)).all(|(shown, wanted)| (shown - wanted).abs() < 0.7 / 255.0)
    })
}

impl Game<'_> {
    fn report(&self) -> String {
        format!("{}{}", self.desk.read("log"), self.desk.read("printed"))
    }

    pub fn next(&mut self) -> Shown {
        Shown::read(&mut self.frames).unwrap_or_else(|error| panic!("{error}: {}", self.report()))
    }

    pub fn has(&self, frame: &Shown, look: Look) -> bool {
        let drawn = |place: u32, side: u32| place * side.div_ceil(self.scale) / side;
        shows(frame, |x, y| look(pattern(frame.number, drawn(x, frame.size[0]), drawn(y, frame.size[1]))))
    }

    /// Blue is the same all over a frame, however it is filtered.
    pub fn is_plain(&self, frame: &Shown) -> bool {
        let is_corner_right = frame
            .at(0, 0)
            .into_iter()
            .zip(pattern(frame.number, 0, 0))
            .all(|(shown, drawn)| (shown - drawn).abs() < 0.02);
        let is_blue_right = shows(frame, |x, y| [frame.at(x, y)[0], frame.at(x, y)[1], pattern(frame.number, x, y)[2]]);
        if self.scale == 1 { self.has(frame, UNCHANGED) } else { is_corner_right && is_blue_right }
    }

    /// Goes on to the first frame that is wanted. Each before it must be allowed.
    #[track_caller]
    pub fn until(
        &mut self,
        is_wanted: impl Fn(&Self, &Shown) -> bool,
        is_allowed: impl Fn(&Self, &Shown) -> bool,
    ) -> Shown {
        let started = Instant::now();
        loop {
            let frame = self.next();
            if is_wanted(self, &frame) {
                return frame;
            }
            assert!(
                is_allowed(self, &frame),
                "frame {} starts with {:?}: {}",
                frame.number,
                frame.at(0, 0),
                self.report()
            );
            assert!(started.elapsed() < PATIENCE, "it never came: {}", self.report());
        }
    }

    /// Frames are plain until the work is ready, and from then on this many have its look.
    #[track_caller]
    pub fn comes_to(&mut self, look: Look, count: u32) {
        self.until(|game, frame| game.has(frame, look), Self::is_plain);
        self.stays(look, count);
    }

    #[track_caller]
    pub fn stays(&mut self, look: Look, count: u32) {
        for _ in 0..count {
            self.until(|game, frame| game.has(frame, look), |_, _| false);
        }
    }

    /// Returns the log, once the program has ended with this status and no validation message.
    #[track_caller]
    pub fn ends_with(mut self, status: i32) -> String {
        self.frames.shutdown(Shutdown::Write).unwrap();
        std::io::copy(&mut self.frames, &mut std::io::sink()).unwrap();
        assert_eq!(self.child.wait().unwrap().code(), Some(status), "{}", self.report());
        assert!(!self.desk.read("printed").contains("Validation"), "{}", self.report());
        self.desk.read("log")
    }

    #[track_caller]
    pub fn ends(self) -> String {
        self.ends_with(0)
    }
}

impl Drop for Game<'_> {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
