//! Compiles the preloaded library, for `src/lib.rs` to embed.
//!
//! `cargo install` keeps only executables, and stable Cargo cannot depend on a shared library. The library needs
//! nothing but `std`, so one call of the compiler builds it.

use std::env;
use std::path::PathBuf;
use std::process::Command;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=preload");
    println!("cargo::rerun-if-changed=src/wire.rs");
    let library = PathBuf::from(env::var("OUT_DIR")?).join("libplanelink_hook.so");
    let target = env::var("TARGET")?;
    if target != "x86_64-unknown-linux-gnu" {
        return Ok(std::fs::write(library, [])?);
    }

    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc.args(["preload/lib.rs", "--crate-name=planelink_hook", "--crate-type=cdylib", "--edition=2024"]);
    // Optimised in every profile, because every launch of the program passes through it.
    rustc.args(["-Copt-level=2", "-Cpanic=abort", "-Cstrip=symbols", "--cap-lints=allow"]);
    rustc.args(["--target", &target, "-o"]).arg(library);
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    if rustc.status()?.success() { Ok(()) } else { Err("the preloaded library did not compile".into()) }
}
