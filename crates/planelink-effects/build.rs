//! Builds the kernels for the CPU back end, so that they need no compiler at run time.

fn main() {
    println!("cargo::rerun-if-changed=kernels");
    let mut build = cc::Build::new();
    // They use nothing of the C++ library, and are too slow to be of use when they are not optimised.
    build.cpp(true).cpp_link_stdlib(None).std("c++17").opt_level(3).debug(false);
    if !build.get_compiler().is_like_msvc() {
        build.flags(["-ffp-contract=off", "-fno-strict-aliasing", "-fno-math-errno", "-fno-exceptions"]);
        build.flag("-Wno-unknown-pragmas");
    }
    let headers = std::env::var_os("DEP_PLANELINK_0_1_INCLUDE").expect("planelink's build script sets it");
    build
        .include(headers)
        .files(["kernels/builtin.cpp", "kernels/filters.cpp", "kernels/temporal.cpp"])
        .compile("planelink_effects");
}
