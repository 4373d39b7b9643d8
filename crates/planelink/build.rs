//! Tells the build scripts of dependent crates where the kernel headers are, as `DEP_PLANELINK_0_1_INCLUDE`.

fn main() {
    println!("cargo::rerun-if-changed=kernels/planelink_kernel.h");
    println!("cargo::rerun-if-changed=kernels/planelink_cpu.h");
    println!("cargo::metadata=include={}/kernels", std::env::var("CARGO_MANIFEST_DIR").expect("cargo sets it"));
}
