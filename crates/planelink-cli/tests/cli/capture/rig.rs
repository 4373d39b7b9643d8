//! A stand-in driver, a program that uses it, and a folder for both.

use std::ops::Deref;
use std::process::Command;

use planelink_test_driver::{Flavour, StandIn};
use serde_json::Value;

use super::folder::{Folder, each, exits, json};

pub const PTX: &str = include_str!("programs/kernels.ptx");

pub struct Rig {
    folder: Folder,
    pub driver: StandIn,
}

impl Deref for Rig {
    type Target = Folder;

    fn deref(&self) -> &Folder {
        &self.folder
    }
}

impl Rig {
    /// With `module` in the folder, but no program.
    pub fn bare(flavour: Flavour) -> Self {
        let rig = Self { folder: Folder::new(), driver: StandIn::new(flavour) };
        let hip = matches!(flavour, Flavour::Hip6 | Flavour::Hip7);
        rig.write("module", if hip { code_object() } else { PTX.into() });
        std::os::unix::fs::symlink(rig.driver.path(), rig.path("driver")).unwrap();
        rig
    }

    pub fn new(flavour: Flavour) -> Self {
        let rig = Self::bare(flavour);
        rig.write("client.c", include_str!("programs/client.c"));
        exits(0, &mut rig.program("cc client.c -o client -ldl -lpthread"));
        rig
    }

    pub fn linked(flavour: Flavour) -> Self {
        let rig = Self::bare(flavour);
        rig.write("client.c", include_str!("programs/client.c"));
        rig.write("hip.c", include_str!("programs/hip_runtime.c"));
        // The linker cannot read a stand-in, so it gets a stub that bears the stand-in's path as its name.
        let names = "ModuleLoadData ModuleGetFunction LaunchKernel ModuleLaunchKernel".split(' ');
        rig.write(
            "stub.c",
            String::from_iter(names.map(|name| format!("void cu{name}() {{}} void hip{name}() {{}}\n"))),
        );
        exits(
            0,
            &mut rig.program(&format!("cc -shared stub.c -o stub.so -Wl,-soname,{}", rig.driver.path().display())),
        );
        exits(0, &mut rig.program("cc -shared -fPIC hip.c -o hip.so stub.so"));
        let options = if flavour == Flavour::Cuda { "-DLINKED" } else { "-DHIP_RUNTIME ./hip.so" };
        exits(0, &mut rig.program(&format!("cc client.c -o client {options} stub.so -ldl -lpthread")));
        rig
    }

    /// Any command, with the stand-in as the system's driver.
    pub fn on_driver(&self, line: &str, settings: &str) -> Command {
        let mut command = self.program(line);
        self.driver.attach(&mut command, settings);
        command
    }

    pub fn client(&self, way: &str, steps: &str) -> String {
        format!("./client {} {way} module {steps}", self.driver.path().display())
    }

    pub fn capture(&self, options: &str, way: &str, steps: &str) -> Command {
        self.on_driver(&format!("planelink capture {options} -- {}", self.client(way, steps)), "")
    }

    /// Captures into `c`, sees that the program prints what it does alone, and gives the summary.
    #[track_caller]
    pub fn captured(&self, options: &str, way: &str, steps: &str) -> String {
        let alone = exits(0, &mut self.on_driver(&format!("env {}", self.client(way, steps)), "")).0;
        let (hooked, summary) = exits(0, &mut self.capture(&format!("-o c {options}"), way, steps));
        assert_eq!(hooked, alone);
        assert_eq!(self.driver.child_report().violations, [""; 0]);
        summary
    }

    #[track_caller]
    pub fn replay(&self, code: i32, arguments: &str) -> Value {
        let report = json(code, &mut self.on_driver(&format!("planelink replay {arguments}"), ""));
        self.driver.child_report().assert_clean();
        report
    }

    #[track_caller]
    pub fn replays(&self, launches: usize) {
        for options in ["c --repeat 2", "c --relocate"] {
            assert_eq!(each(&self.replay(0, options), "verdict"), vec!["same"; launches]);
        }
    }

    pub fn listing(&self) -> Value {
        json(0, &mut self.planelink("inspect c"))
    }
}

/// An AMD code object with no code, whose metadata gives the parameters of the `reach_` kernels.
fn code_object() -> Vec<u8> {
    let text = |text: &str| [&[0xa0 + text.len() as u8], text.as_bytes()].concat();
    let kernels = [("reach_add", &[8, 4, 4][..]), ("reach_list", &[24]), ("reach_texture", &[8, 8])];
    let (mut metadata, mut names) = ([vec![0x81], text("amdhsa.kernels"), vec![0x93]].concat(), vec![0]);
    for (name, sizes) in kernels {
        names.extend([name.as_bytes(), &[0]].concat());
        metadata
            .extend([vec![0x82], text(".name"), text(name), text(".args"), vec![0x90 + sizes.len() as u8]].concat());
        for (index, &size) in sizes.iter().enumerate() {
            let offset = sizes[..index].iter().sum();
            metadata.extend([vec![0x82], text(".offset"), vec![offset], text(".size"), vec![size]].concat());
        }
    }
    let note = [[7, metadata.len() as u32, 32].map(u32::to_le_bytes).as_flattened(), b"AMDGPU\0\0", &metadata].concat();
    let names_at = 64 + note.len() as u64;
    let tables_at = names_at + names.len() as u64;
    let header = [0x4001_0102_464c_457f, 3, 0x1_00e0_0003, 0, 0, tables_at, 0x40_0000_0041, 0x0001_0003_0040_0000];
    let section = |kind: u64, at, size: usize| [kind << 32, 0, 0, at, size as u64, 0, 1, 0];
    let tables = [[0; 8], section(3, names_at, names.len()), section(7, 64, note.len())];
    let bytes = |words: &[u64]| words.iter().flat_map(|word| word.to_le_bytes()).collect();
    [bytes(&header), note, names, bytes(tables.as_flattened())].concat()
}
