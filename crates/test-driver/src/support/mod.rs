//! The side that tests use. It runs in the test's own binary, and reaches into a loaded copy of the library.

mod files;

use std::ffi::{CStr, CString, c_void};
use std::os::unix::ffi::OsStrExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use crate::faults::{Injected, LONGEST_STALL, Stall};
use crate::kernels::{Fault, Kernel, Launch, Parameter};
use crate::ledger::Report;
use crate::machine::{Machine, lock};
use crate::settings::{self, Flavour};

/// A private copy of a stand-in driver, and of the Vulkan layer that goes with it.
///
/// # Settings
///
/// [`configure`](Self::configure), [`attach`](Self::attach) and the variable `PLANELINK_TEST_DRIVER` take
/// `KEY=VALUE` pairs separated by semicolons.
///
/// | Setting | Meaning |
/// |---|---|
/// | `gpus=other,paired` | The compute devices, in order. `paired` is the Vulkan device's own GPU, and the default |
/// | `zluda=4\|5\|6\|7` | ZLUDA's release; 6 by default |
/// | `hip=7.2` | HIP's version. From 7.2 on, a mapped import is never freed |
/// | `target=gfx1033` | The AMD GPU; gfx1100 by default |
/// | `compiler_stack_kib=N` | How much of its caller's stack loading a module takes |
/// | `uuid=HEX` | The paired device's UUID, to pair it with a Vulkan device that does not have the layer |
/// | `semaphores=all\|binary\|none` | What the layer exports |
/// | `hide=EXTENSION,...` | Device extensions that the layer takes away |
/// | `vendor=own\|nvidia` | With `nvidia`, the Vulkan device claims to be NVIDIA's, as a Radeon can under Proton |
/// | `loss=reported\|silent` | With `silent`, an inline fault shows only in a long wait on a fence, as on NVIDIA's driver |
/// | `latency_us=N` | The pause before each piece of queued work; 100 by default |
/// | `fail=CALL[:CODE]` | See [`fail`](Self::fail) |
/// | `stall=CALL[:MILLISECONDS]` | Holds up the call, once |
/// | `abort=CALL` | Aborts the process in the call |
/// | `source=FILE` | See [`add_source`](Self::add_source) |
/// | `report=FILE` | Writes the report there when the process exits |
pub struct StandIn {
    flavour: Flavour,
    copy: files::Copy,
    machine: &'static Machine,
}

impl StandIn {
    /// Makes and loads a copy.
    pub fn new(flavour: Flavour) -> Self {
        Self::without_symbols(flavour, &[])
    }

    /// Makes a copy that lacks some functions, like an older driver.
    pub fn without_symbols(flavour: Flavour, missing: &[&str]) -> Self {
        let copy = files::Copy::new(flavour, missing);
        let library = open_library(&copy.library);
        // SAFETY: the library is never closed, and one compiler run made it and this code, so they agree on `Machine`.
        let machine = unsafe {
            let entry = libc::dlsym(library, c"planelink_test_machine".as_ptr());
            assert!(!entry.is_null(), "{} is not a test driver", copy.library.display());
            &*std::mem::transmute::<*mut c_void, extern "C" fn() -> *const Machine>(entry)()
        };
        Self { flavour, copy, machine }
    }

    /// What it stands in for.
    pub fn flavour(&self) -> Flavour {
        self.flavour
    }

    /// The library, under the real driver's file name, in a folder of its own.
    pub fn path(&self) -> &Path {
        &self.copy.library
    }

    /// The name of its Vulkan layer. Enable it last, so that it sits below the validation layer.
    pub fn layer(&self) -> &CStr {
        &self.copy.layer
    }

    /// Applies [settings](Self#settings) in this process.
    ///
    /// # Panics
    /// On a setting that means nothing.
    pub fn configure(&self, settings: &str) -> &Self {
        self.machine.configure(settings);
        self
    }

    /// Makes a child process use this driver and its layer, with [settings](Self#settings) and state of its own.
    /// The child has the built-in kernels, and those of a `source=` setting.
    pub fn attach<'a>(&self, command: &'a mut Command, settings: &str) -> &'a mut Command {
        let variable = match self.flavour {
            Flavour::Cuda => "PLANELINK_CUDA_DRIVER",
            Flavour::Zluda => "PLANELINK_ZLUDA_DRIVER",
            Flavour::Hip5 | Flavour::Hip6 | Flavour::Hip7 => "PLANELINK_HIP_DRIVER",
        };
        command
            .env(variable, self.path())
            .envs(std::env::var_os(files::LAYER_PATH_VARIABLE).map(|folders| (files::LAYER_PATH_VARIABLE, folders)))
            .env("VK_INSTANCE_LAYERS", std::ffi::OsStr::from_bytes(self.layer().to_bytes()))
            .env(settings::VARIABLE, format!("report={};{settings}", self.child_report_path().display()))
    }

    fn child_report_path(&self) -> PathBuf {
        self.path().with_file_name("report")
    }

    /// The report of the attached child that exited last.
    ///
    /// # Panics
    /// If no child has used the driver and then exited in the ordinary way.
    pub fn child_report(&self) -> Report {
        let text = std::fs::read_to_string(self.child_report_path()).expect("a child has left a report");
        Report::parse(&text).expect("the child's report is whole")
    }

    /// What this process has done with the driver and the layer so far.
    pub fn report(&self) -> Report {
        lock(&self.machine.ledger).report()
    }

    /// Makes every call of this name, compute or Vulkan, fail with "out of memory" until [`heal`](Self::heal).
    /// A call that releases something fails too, but still releases it.
    pub fn fail(&self, call: &str) {
        self.machine.faults.fail(call, Injected::Usual);
    }

    /// Like [`fail`](Self::fail), with the given code.
    pub fn fail_with(&self, call: &str, code: i32) {
        self.machine.faults.fail(call, Injected::Code(code));
    }

    /// Lets `skipped` calls of this name succeed, and fails the next one.
    pub fn fail_once(&self, call: &str, skipped: u64) {
        self.machine.faults.fail_once(call, skipped);
    }

    /// Ends all failures, a kernel fault's too, and names the last call that was made to fail.
    pub fn heal(&self) -> Option<String> {
        self.machine.sticky_error.store(0, Ordering::SeqCst);
        self.machine.faults.heal()
    }

    /// Holds up every call of this name, or every [`KERNEL`](crate::KERNEL), until the result is dropped.
    pub fn stall(&self, call: &str) -> Stall {
        self.machine.faults.stall(call, LONGEST_STALL);
        Stall { faults: &self.machine.faults, call: call.to_owned() }
    }

    /// Gives the entry `name` of any module a host version, on streams and inline.
    /// `parameters` is its signature, for modules that are not PTX.
    pub fn add_kernel(
        &self,
        name: &str,
        parameters: &[Parameter],
        body: impl Fn(&Launch) -> Result<(), Fault> + Send + Sync + 'static,
    ) {
        // The library has its own copy of the standard library, which could not catch this one's panic.
        let body = move |launch: &Launch| {
            catch_unwind(AssertUnwindSafe(|| body(launch)))
                .unwrap_or_else(|_| Err(Fault::illegal("it panicked".into())))
        };
        let kernel = Kernel { parameters: parameters.to_vec(), body: Arc::new(body) };
        lock(&self.machine.kernels).insert(name.to_owned(), kernel);
    }

    /// Gives a host version to each `PL_KERNEL void NAME(` that starts a line of `source`, by building it with g++.
    /// The built-in kernels come this way too.
    ///
    /// Threads run one after another, and see surfaces and textures as linear planes. Device addresses are translated
    /// in planes, pointers and 64-bit integers, but not within a struct.
    pub fn add_source(&self, source: &str) {
        lock(&self.machine.settings).sources.push(source.to_owned());
    }

    /// A module that this flavour loads, with one entry that has no code: for kernels that exist only on the host.
    pub fn module_with_entry(&self, name: &str, parameters: &[Parameter]) -> Vec<u8> {
        match self.flavour {
            Flavour::Cuda | Flavour::Zluda => ptx_with_entry(name, parameters).into_bytes(),
            Flavour::Hip5 | Flavour::Hip6 | Flavour::Hip7 => files::code_object_with_entry(name),
        }
    }
}

/// PTX with one entry that does nothing.
pub fn ptx_with_entry(name: &str, parameters: &[Parameter]) -> String {
    let declare = |(index, parameter): (usize, &Parameter)| {
        format!(".param .align {} .b8 {name}_{index}[{}]", parameter.alignment, parameter.size)
    };
    let list = parameters.iter().enumerate().map(declare).collect::<Vec<_>>().join(", ");
    format!(".version 7.0\n.target sm_52\n.address_size 64\n.visible .entry {name}({list})\n{{\n\tret;\n}}\n")
}

pub(crate) fn open_library(path: &Path) -> *mut c_void {
    let name = CString::new(path.as_os_str().as_bytes()).expect("a path holds no NUL");
    // SAFETY: the file is a copy of this crate's library, which does nothing as it loads.
    let library = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL) };
    assert!(!library.is_null(), "cannot load {}", path.display());
    library
}
