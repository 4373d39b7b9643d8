//! Builds `sources/*.cu` with `scripts/generate`.

use std::{env, fs, path::PathBuf, process::Command};

const SOURCES: [&str; 6] = ["attach", "driver", "faults", "header", "network", "suite"];

fn main() {
    for input in ["sources", "../planelink/kernels/planelink_kernel.h", "../../scripts/generate"] {
        println!("cargo::rerun-if-changed={input}");
    }
    let folder = PathBuf::from(env::var_os("OUT_DIR").unwrap());
    let mut generate = Command::new("../../scripts/generate");
    generate.arg("--into").arg(&folder).args(SOURCES.map(|name| format!("sources/{name}.cu")));
    if Command::new("clang-19").arg("--version").output().is_ok() {
        assert!(generate.status().unwrap().success(), "the test kernels do not build");
        return;
    }
    // A build of the whole workspace must not need clang. A file that is missing makes cargo try again next time.
    println!("cargo::rerun-if-changed=clang-19");
    println!("cargo::warning=there is no clang-19, so tests that load kernels will fail; scripts/test installs it");
    for name in SOURCES {
        for extension in ["ptx", "linear.ptx", "hsaco"] {
            fs::write(folder.join(format!("{name}.{extension}")), "").unwrap();
        }
    }
}
