//! Keeps the library loaded for good, so that no thread, signal handler or exit handler of ours can outlive its code.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux") {
        println!("cargo::rustc-link-arg=-Wl,-z,nodelete");
    }
}
