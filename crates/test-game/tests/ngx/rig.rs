//! Starts the game as a player would, and collects what it shows.

use std::{
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use planelink_test_driver::{Flavour, StandIn};

use crate::footage::{FOOTAGE, FRAMES, JUDGED, Picture, distance};

/// What the log says once the work is ready.
const READY: &str = " runs ";

#[derive(Clone, Copy, PartialEq)]
pub enum Api {
    Vulkan,
    D3d12,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Machine {
    Cpu,
    /// Lavapipe, with no compute driver.
    Bare,
    StandIn(Flavour),
    Gpu,
}

/// A program of the workspace, which lies beside the folder of the tests.
pub fn built(name: &str) -> PathBuf {
    let path = std::env::current_exe().unwrap().parent().unwrap().with_file_name(name);
    assert!(path.exists(), "{} is missing; test the whole workspace", path.display());
    path
}

pub fn has_proton() -> bool {
    std::env::var_os("PLANELINK_VKD3D_PROTON").is_some()
}

pub struct Run {
    api: Api,
    machine: Machine,
    folder: tempfile::TempDir,
    /// The options of `attach` and of the game, and the game's own variables.
    options: [Vec<String>; 3],
    until: Option<String>,
    lag: usize,
    /// The stand-in's settings.
    driver: &'static str,
}

pub struct Played {
    pub frames: Vec<Picture>,
    pub log: String,
    lag: usize,
}

impl Run {
    pub fn new(api: Api, machine: Machine) -> Self {
        let folder = tempfile::Builder::new().prefix("ngx é ").tempdir().unwrap();
        let is_inline = matches!(machine, Machine::Bare | Machine::Gpu | Machine::StandIn(Flavour::Cuda));
        let lag = usize::from(api == Api::Vulkan && !is_inline);
        Self { api, machine, folder, options: Default::default(), until: Some(READY.into()), lag, driver: "" }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn file(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        fs::write(self.path(name), contents).unwrap();
        self
    }

    /// Options of `attach`. None has a space within it.
    pub fn attach(mut self, options: &str) -> Self {
        self.options[0].extend(options.split_whitespace().map(Into::into));
        self
    }

    pub fn game(mut self, options: &str) -> Self {
        self.options[1].extend(options.split_whitespace().map(Into::into));
        self
    }

    pub fn with(self, conventions: &str) -> Self {
        conventions.split_whitespace().fold(self, |run, convention| run.game("--with").game(convention))
    }

    pub fn until(self, words: impl Into<Option<&'static str>>) -> Self {
        Self { until: words.into().map(Into::into), ..self }
    }

    pub fn driver(self, driver: &'static str) -> Self {
        Self { driver, ..self }
    }

    /// A setting that only the game gets, so that `attach` cannot refuse it.
    pub fn variable(mut self, pair: &str) -> Self {
        self.options[2].push(pair.into());
        self
    }

    pub fn lag(self, lag: usize) -> Self {
        Self { lag, ..self }
    }

    /// Off the inline routes, Vulkan's output is late.
    pub fn route(self, route: &str) -> Self {
        let lag = usize::from(self.api == Api::Vulkan && !route.ends_with("inline"));
        self.attach("--route").attach(route).lag(lag)
    }

    fn command(&self) -> Command {
        let mut command = Command::new(built("planelink"));
        command
            .current_dir(self.folder.path())
            .env("PLANELINK_LOG", self.path("log"))
            .env("PLANELINK_PROFILES", self.path("profiles"));
        command
            .args(["attach", "--ngx"])
            .args(&self.options[0])
            .args((self.machine == Machine::Cpu).then_some(["--compute", "cpu"]).iter().flatten());
        command.args(["--", "env"]).args(&self.options[2]);
        match self.api {
            Api::Vulkan => command.arg(built("game")),
            Api::D3d12 => {
                let [wine, folder] = ["PLANELINK_TEST_WINE", "PLANELINK_TEST_WINDOWS"]
                    .map(|name| std::env::var_os(name).expect("run scripts/test ngx"));
                // As in Steam, whose container has a runtime folder of its own too.
                command.env("container", "pressure-vessel");
                command.env_remove("VK_ADD_LAYER_PATH").arg(wine).arg(Path::new(&folder).join("game.exe"))
            }
        };
        let has = |option: &str| self.options[1].iter().any(|given| given == option);
        let usual = [
            ("--render", "96x54".into()),
            ("--output", "288x162".into()),
            ("--frames", FRAMES.to_string()),
            ("--lag", self.lag.to_string()),
        ];
        for (option, value) in usual
            .into_iter()
            .filter(|(option, _)| !has(option))
            .chain(self.until.clone().map(|words| ("--until", words)))
        {
            command.arg(option).arg(value);
        }
        command.args(&self.options[1]).arg("--footage").arg(&FOOTAGE.folder).args(["--save", "."]);
        command
    }

    pub fn play(self) -> Played {
        let (mut command, mut layers) = (self.command(), Vec::<OsString>::new());
        let driver = if let Machine::StandIn(flavour) = self.machine { Some(StandIn::new(flavour)) } else { None };
        if self.api == Api::Vulkan {
            layers.push("VK_LAYER_KHRONOS_validation".into());
            // Synchronization validation cannot see what a kernel touches, nor a signal from the host.
            command.env("VK_LAYER_VALIDATE_SYNC", if self.machine == Machine::Gpu { "0" } else { "1" });
        }
        if let Some(driver) = &driver {
            driver.attach(&mut command, self.driver);
            layers.push(driver.layer().to_str().unwrap().into());
        }
        // Wine's own processes would keep a pipe open.
        let printed = fs::File::create(self.path("printed")).unwrap();
        command.env("VK_INSTANCE_LAYERS", std::env::join_paths(layers).unwrap()).stdout(printed.try_clone().unwrap());
        let status = command.stderr(printed).status().unwrap();
        let [log, printed] = ["log", "printed"].map(|name| fs::read_to_string(self.path(name)).unwrap_or_default());
        assert!(status.success() && !printed.contains("Validation"), "{status}\n{log}\n{printed:.6000}");
        assert!(!log.contains("please report"), "{log}");
        if let Some(driver) = driver.filter(|_| self.api == Api::Vulkan) {
            driver.child_report().assert_clean();
        }
        let decode = |bytes: Vec<u8>| {
            bytes
                .as_chunks::<16>()
                .0
                .iter()
                .map(|texel| std::array::from_fn(|at| f32::from_le_bytes(texel.as_chunks().0[at])))
                .collect()
        };
        let frames = (0..).map_while(|number: u32| fs::read(self.path(&number.to_string())).ok()).map(decode).collect();
        Played { frames, log, lag: self.lag }
    }
}

impl Played {
    /// The picture in which a frame's result is shown.
    pub fn result(&self, number: usize) -> &Picture {
        &self.frames[number + self.lag]
    }

    pub fn psnr(&self) -> f64 {
        FOOTAGE.psnr_of(self.result(JUDGED))
    }

    /// It is within 0.2 dB of the showcase, and the log has nothing but the route and any lateness.
    #[track_caller]
    pub fn matches_the_showcase(&self, what: &str) {
        println!("{what}: {:.2} dB, and the showcase {:.2}", self.psnr(), FOOTAGE.psnr);
        assert!(
            self.psnr() > FOOTAGE.psnr - 0.2,
            "{what}: {:.2} dB against {:.2}\n{}",
            self.psnr(),
            FOOTAGE.psnr,
            self.log
        );
        assert!(self.frames.iter().flatten().flatten().all(|number| number.is_finite()), "{what}");
        assert_eq!(
            (self.log.lines().count(), self.log.matches("one frame late").count()),
            (1 + self.lag, self.lag),
            "{what}: {}",
            self.log
        );
    }

    pub fn is_plain(&self, number: usize) -> bool {
        distance(&self.frames[number], &FOOTAGE.plain(number)) < 0.002
    }

    #[track_caller]
    pub fn is_all_plain(&self) {
        assert_eq!(
            Vec::from_iter((0..FRAMES as usize).filter(|number| !self.is_plain(*number))),
            [0usize; 0],
            "{}",
            self.log
        );
    }
}
