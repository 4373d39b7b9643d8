//! Names the shared library as it is installed.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_OS").as_deref() == Ok("linux") {
        // The number is the ABI's, and never changes. The library stays loaded because its threads can outlive a link.
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libplanelink.so.1,-z,nodelete");
    }
}
