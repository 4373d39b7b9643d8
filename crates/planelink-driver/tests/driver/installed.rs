//! The vendors' own libraries, which work this far without a GPU. `scripts/checks/vendor-libraries` installs them.

use planelink_driver::{Api, Code, CodeKind, Driver, compile};

use crate::{SOURCE, mixed_parameters, parameters};

const HEADERS: &[(&str, &str)] = &[("planelink_kernel.h", planelink::KERNEL_HEADER)];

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
    assert_eq!(entries.collect::<Vec<_>>(), ["expose", "pulse", "blur"]);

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

/// One kernel for each thing that a plain launch may not give.
const DEMANDING: &str = r#"#include <cooperative_groups.h>
    #include <cuda/std/array>
    namespace cg = cooperative_groups;
    __global__ void plain(float* o) { o[threadIdx.x] = sinf(o[blockIdx.x]); }
    __global__ void tiled(int* o) { __shared__ int t[1000]; t[threadIdx.x] = o[0]; __syncthreads(); o[2] = t[o[1]]; }
    __global__ void locals(int* o) {
        cuda::std::array<int, 400> a;
        for (int i = 0; i < 400; ++i) a[o[i]] = i;
        o[0] = a[o[1]];
    }
    __global__ void together(int* o) { o[0] = 1; cg::this_grid().sync(); o[1] = o[2]; }
    __global__ void prints(int* o) { printf("%d", o[0]); }
    __device__ __noinline__ int deep(int* o, int n) { return n < 2 ? o[n] : deep(o, n - 1) * deep(o, n - 2) + 1; }
    __global__ void recurses(int* o) { o[0] = deep(o, o[1]); }
    #if __CUDA_ARCH__ >= 900
    __global__ void __cluster_dims__(2, 1, 1) clustered(int* o) { o[0] = 1; }
    __global__ void waits_for_cluster(int* o) { o[0] = 1; cg::this_cluster().sync(); o[1] = o[2]; }
    __global__ void maps(void* m) { asm volatile("cp.async.bulk.prefetch.tensor.1d.L2.global [%0, {0}];" :: "l"(m)); }
    #endif"#;

#[test]
#[ignore = "needs NVRTC and CUDA's headers"]
fn nvrtc_code_shows_what_each_kernel_demands() {
    use planelink_driver::Feature;
    // The last is unknown to NVRTC, and so gives PTX.
    for number in [75, 86, 90, 100, 120, 990] {
        let code = compile(Api::Cuda, DEMANDING, "demanding.cu", &[], &format!("sm_{number}")).unwrap();
        let demands = |name| code.demands(code.entry(name).unwrap(), None).unwrap();
        let mut wanted = vec![
            ("plain", None),
            ("tiled", None),
            ("together", Some(Feature::CooperativeLaunch)),
            ("prints", Some(Feature::DriverCalls)),
            ("recurses", Some(Feature::UnboundedStack)),
        ];
        if number >= 90 {
            wanted.extend(["clustered", "waits_for_cluster"].map(|name| (name, Some(Feature::Clusters))));
            wanted.push(("maps", Some(Feature::TensorMaps)));
            assert_eq!(demands("clustered").cluster, Some([2, 1, 1]));
        }
        for (name, feature) in wanted {
            assert_eq!(demands(name).features, feature.as_slice(), "{name} for sm_{number}");
        }
        assert_eq!((demands("tiled").shared_bytes, demands("plain").shared_bytes), (4000, 0), "sm_{number}");
        assert!((1600..2000).contains(&demands("locals").local_bytes), "sm_{number}");
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn nvrtc_finds_includes_beside_the_source_and_entries_by_their_plain_names() {
    let folder = tempfile::tempdir().unwrap();
    let source = r#"#include "own.h"
        namespace fx { __global__ void blur(int* o) { *o = ONE; } }
        __global__ void twice(int*) {}
        __global__ void twice(float*) {}"#;
    let path = folder.path().join("k.cu");
    std::fs::write(&path, source).and(std::fs::write(folder.path().join("own.h"), "#define ONE 1")).unwrap();
    let code = compile(Api::Cuda, source, path.to_str().unwrap(), &[], "sm_90").unwrap();
    assert_eq!(["blur", "fx::blur"].map(|name| code.entry(name).unwrap()), ["_ZN2fx4blurEPi"; 2]);
    let error = code.entry("twice").unwrap_err().to_string();
    assert!(error.contains("_Z5twicePi") && error.contains("_Z5twicePf"), "{error}");
}
