//! The vendors' own libraries, which work this far without a GPU. `scripts/checks/vendor-libraries` installs them.

use planelink_driver::{Api, Code, CodeKind, Driver, compile};

use crate::{SOURCE, mixed_parameters, parameters};

const HEADERS: &[(&str, &str)] =
    &[("planelink_kernel.h", include_str!("../../../planelink/kernels/planelink_kernel.h"))];

/// Uses every function of the header.
const PLANES: &str = r#"#include "planelink_kernel.h"
    PL_KERNEL void planes(pl_plane a, pl_plane b) {
        int x = pl_thread_x(), y = pl_thread_y();
        pl_store(b, x, y, pl_load(a, x, y) - pl_sample<PL_RGBA8_SRGB>(a, x * 0.1f, y * 0.1f));
        pl_store_stored(b, x + 1, y, pl_load_stored(a, x, y));
        pl_store_bits(b, x + 2, y, pl_load_bits(a, x, y));
    }"#;

/// Compiles the sources above and the manual's, checks what they give, and returns the code that uses planes.
fn compiles(api: Api, architecture: &str, kind: CodeKind) -> Code {
    let build = |source| compile(api, source, "test.cu", HEADERS, architecture).unwrap();
    let (plain, planes) = (build(SOURCE), build(PLANES));
    assert_eq!((plain.kind(), plain.parameters("mixed")), (kind, Some(mixed_parameters())));
    assert_eq!(planes.parameters("planes"), Some(parameters(&[(0, 56), (56, 56)])));
    let examples: Vec<_> = include_str!("../../../../docs/kernels.md").split("```cpp").skip(1).collect();
    let entries = examples.iter().flat_map(|text| build(text.split("```").next().unwrap()).entries().unwrap());
    assert_eq!(entries.collect::<Vec<_>>(), ["expose", "blur"]);

    let error = compile(api, "\nextern \"C\" __global__ void k() { unheard_of(); }", "bad.cu", &[], architecture);
    let error = error.unwrap_err();
    let line = error.to_string();
    assert!(line.contains("bad.cu") && line.contains("unheard_of") && !line.contains('\n'), "{line}");
    assert!(error.log().unwrap().lines().count() > 1 && !error.is_fatal());
    planes
}

#[test]
#[ignore = "needs NVRTC"]
fn nvrtc_builds_cubins_and_ptx() {
    let has_surfaces = |code: Code| String::from_utf8_lossy(code.bytes()).contains("suld");
    compiles(Api::Cuda, "sm_90", CodeKind::Cubin);
    assert!(has_surfaces(compiles(Api::Cuda, "sm_990", CodeKind::Ptx)));
    assert!(!has_surfaces(compiles(Api::Zluda, "sm_88", CodeKind::Ptx)));

    let large =
        "struct Large { char c[5000]; }; extern \"C\" __global__ void k(int a, Large b, char* o) { *o = b.c[a]; }";
    let code = compile(Api::Cuda, large, "large.cu", &[], "sm_90").unwrap();
    assert_eq!(code.parameters("k"), Some(parameters(&[(0, 4), (4, 5000), (5008, 8)])));
}

#[test]
#[ignore = "needs hipRTC"]
fn hiprtc_builds_code_objects() {
    compiles(Api::Hip, "gfx1100", CodeKind::AmdCodeObject);
}

#[test]
#[ignore = "needs the HIP runtime, with its devices hidden"]
fn hip_without_a_device_says_so() {
    // Its first answer differs from its later ones.
    for _ in 0..2 {
        let error = Driver::load(Api::Hip).unwrap_err();
        assert!(error.is_no_device() && error.to_string().contains("(hipErrorNoDevice): no device"), "{error}");
    }
}
