//! What a stand-in pretends to be.

use std::path::PathBuf;
use std::time::Duration;

/// The variable from which a stand-in reads settings when a process loads it.
pub(crate) const VARIABLE: &str = "PLANELINK_TEST_DRIVER";

/// The driver that a stand-in imitates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavour {
    /// NVIDIA's driver, at CUDA 13.0.
    Cuda,
    /// HIP 5.7, whose structs differ: anything past asking its version is a violation.
    Hip5,
    /// HIP 6.3, which cannot map an imported image.
    Hip6,
    /// HIP 7.1, given the call that maps an imported image, and one that does so rightly.
    Hip7,
    /// ZLUDA on HIP 6.3. It exports HIP's symbols too, as the real one does through its dependency.
    Zluda,
}

impl Flavour {
    const ALL: [Self; 5] = [Self::Cuda, Self::Hip5, Self::Hip6, Self::Hip7, Self::Zluda];

    pub(crate) fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub(crate) fn file_name(self) -> &'static str {
        match self {
            Self::Cuda | Self::Zluda => "libcuda.so.1",
            Self::Hip5 => "libamdhip64.so.5",
            Self::Hip6 => "libamdhip64.so.6",
            Self::Hip7 => "libamdhip64.so.7",
        }
    }

    pub(crate) fn exports(self, symbol: &str) -> bool {
        match self {
            _ if symbol == "hipExternalMemoryGetMappedMipmappedArray" => self == Self::Hip7,
            Self::Cuda => !symbol.starts_with("hip"),
            Self::Hip5 => !symbol.starts_with("cu") && !symbol.ends_with("R0600"),
            Self::Hip6 | Self::Hip7 => !symbol.starts_with("cu"),
            Self::Zluda => true,
        }
    }
}

/// A compute device. The paired device is the same GPU as the Vulkan device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Gpu {
    Paired,
    Other,
}

impl Gpu {
    /// Domain, bus and device.
    pub(crate) fn pci_address(self) -> [u32; 3] {
        match self {
            Self::Paired => [0, 0x2b, 0],
            Self::Other => [0, 0xc1, 0],
        }
    }
}

/// The semaphores that the layer can export.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Semaphores {
    All,
    Binary,
    None,
}

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub flavour: Flavour,
    /// ZLUDA's release.
    pub zluda: u32,
    /// HIP's major and minor version, if not the flavour's own.
    pub hip: Option<(i32, i32)>,
    pub amd_target: String,
    /// How much of its caller's stack loading a module takes.
    pub compiler_stack_kib: usize,
    pub gpus: Vec<Gpu>,
    pub paired_uuid: [u8; 16],
    /// The Vulkan device claims to be NVIDIA's whatever its flavour, as it can under Proton.
    pub claims_nvidia: bool,
    pub semaphores: Semaphores,
    pub hidden_extensions: Vec<String>,
    /// An inline fault stops the queue, and shows only in a long wait on a fence.
    pub silent_loss: bool,
    /// A pause before each piece of queued work, so that a missing wait loses its race.
    pub latency: Duration,
    pub report: Option<PathBuf>,
    /// Kernel sources, and the folder that keeps their host builds.
    pub sources: Vec<String>,
    pub cache: PathBuf,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            flavour: Flavour::Cuda,
            zluda: 6,
            hip: None,
            amd_target: crate::kernels::code::AMD_ARCHITECTURE.into(),
            compiler_stack_kib: 0,
            gpus: vec![Gpu::Paired],
            paired_uuid: *b"stand-in paired\0",
            claims_nvidia: false,
            semaphores: Semaphores::All,
            hidden_extensions: Vec::new(),
            silent_loss: false,
            latency: Duration::from_micros(100),
            report: None,
            sources: planelink_test_kernels::LIBRARY_SOURCES.map(str::to_owned).into(),
            cache: crate::machine::own_path().with_file_name(""),
        }
    }
}

impl Settings {
    /// Returns `None` for a key or value that means nothing.
    pub(crate) fn set(&mut self, key: &str, value: &str) -> Option<()> {
        let list = value.split(',').filter(|item| !item.is_empty());
        match key {
            "flavour" => self.flavour = Flavour::ALL.into_iter().find(|flavour| flavour.name() == value)?,
            "zluda" => self.zluda = value.parse().ok()?,
            "hip" => {
                self.hip =
                    Some(value.split_once('.').and_then(|(major, minor)| major.parse().ok().zip(minor.parse().ok()))?)
            }
            "target" => self.amd_target = value.into(),
            "compiler_stack_kib" => self.compiler_stack_kib = value.parse().ok()?,
            "gpus" => {
                let gpus = [("paired", Gpu::Paired), ("other", Gpu::Other)];
                self.gpus = list.map(|name| choose(name, &gpus)).collect::<Option<_>>()?;
            }
            "uuid" => self.paired_uuid = u128::from_str_radix(&value.replace('-', ""), 16).ok()?.to_be_bytes(),
            "semaphores" => {
                let kinds = [("all", Semaphores::All), ("binary", Semaphores::Binary), ("none", Semaphores::None)];
                self.semaphores = choose(value, &kinds)?;
            }
            "vendor" => self.claims_nvidia = choose(value, &[("own", false), ("nvidia", true)])?,
            "loss" => self.silent_loss = choose(value, &[("reported", false), ("silent", true)])?,
            "hide" => self.hidden_extensions = list.map(str::to_owned).collect(),
            "latency_us" => self.latency = Duration::from_micros(value.parse().ok()?),
            "report" => self.report = Some(value.into()),
            "source" => self.sources.push(std::fs::read_to_string(value).ok()?),
            "cache" => self.cache = value.into(),
            _ => return None,
        }
        Some(())
    }
}

fn choose<T: Copy>(name: &str, choices: &[(&str, T)]) -> Option<T> {
    choices.iter().find(|choice| choice.0 == name).map(|choice| choice.1)
}
