//! Kernels that ask more of a GPU than a plain launch gives. They need NVRTC, and an H100 or later.

use planelink::{Format, Launch, PlaneDesc, Route, Scratch, Step, Synchronization};

use crate::machine::Machine;

const SOURCE: &str = r#"
#include <cooperative_groups.h>
#include <cuda/std/array>
namespace cg = cooperative_groups;

// Each writes a word for each of its 4 blocks.
__device__ void swap_in_cluster(unsigned* out) {
    __shared__ unsigned own;
    own = 100 + blockIdx.x;
    cg::this_cluster().sync();
    out[blockIdx.x] = *cg::this_cluster().map_shared_rank(&own, cg::this_cluster().block_rank() ^ 1);
    cg::this_cluster().sync();
}
__global__ void __cluster_dims__(2, 1, 1) clustered(unsigned* out) { swap_in_cluster(out); }
__global__ void given_clusters(unsigned* out) { swap_in_cluster(out); }

__global__ void roomy(unsigned* out, unsigned bytes) {
    __shared__ volatile unsigned fixed[1024];
    extern __shared__ volatile unsigned dynamic[];
    fixed[1023 - threadIdx.x] = 100, dynamic[bytes / 4 - 1 - threadIdx.x] = blockIdx.x ^ 1;
    __syncthreads();
    out[blockIdx.x] = fixed[1023] + dynamic[bytes / 4 - 1];
}

__global__ void together(unsigned* out) {
    out[4 + blockIdx.x] = 100 + blockIdx.x;
    cg::this_grid().sync();
    out[blockIdx.x] = out[4 + (blockIdx.x ^ 1)];
}

__device__ unsigned base = 100;
__global__ void with_locals(unsigned* out) {
    cuda::std::array<unsigned, 200> words;
    for (unsigned at = 0; at < 200; ++at) words[(at + out[7]) % 200] = base + (at ^ 1);
    out[blockIdx.x] = words[blockIdx.x];
}"#;

pub fn a_kernel_gets_what_it_asks_for_and_inline_only_what_is_safe(machine: &Machine) {
    let module = machine.link(None).compile("demands.cu", SOURCE).unwrap();
    type Adjust = fn(Launch) -> Launch;
    let cases: [(&str, Adjust, Option<&str>); 7] = [
        ("clustered", |launch| launch, Some("clusters")),
        ("given_clusters", |launch| launch.cluster([2, 1, 1]), Some("clusters")),
        ("roomy", |launch| launch.shared_bytes(44 << 10).value(44u32 << 10), Some("4096 bytes of static")),
        ("roomy", |launch| launch.shared_bytes(200 << 10).value(200u32 << 10), Some("shared memory")),
        ("roomy", |launch| launch.shared_bytes(16 << 10).value(16u32 << 10), None),
        ("together", |launch| launch, Some("cooperative")),
        ("with_locals", |launch| launch, None),
    ];
    // Every kernel runs on a stream before any runs inline. Ten launches make a graph.
    for (forced, launches) in [(Some(Route::BUFFER_SEMAPHORE), 1), (Some(Route::BUFFER_WORKER), 10), (None, 1)] {
        for (entry, adjust, reason) in cases {
            let mut link = machine.link(forced);
            let (output, words) =
                (link.plane(PlaneDesc::output("out", Format::R32Uint, 4, 1)).unwrap(), Scratch::zeroed(32));
            let launch = adjust(Launch::new(&module, entry).grid([4, 1, 1]).block([32, 1, 1]).argument(&words));
            let steps = vec![launch.into(); launches].into_iter().chain([Step::copy(&words, output)]);
            // SAFETY: the kernels touch eight words of the scratch, and their own shared memory.
            let work = unsafe { link.program(steps) }.unwrap();
            let target = machine.texture(Route::HOST_WORKER, Format::R32Uint, [4, 1], &[0; 16]);
            let choice = link.explain(&work, &[output.bind(&target)]).unwrap();
            if forced.is_none() {
                assert_eq!(choice.route.sync() == Synchronization::Inline, reason.is_none(), "{entry}: {choice}");
                assert!(choice.to_string().contains(reason.unwrap_or_default()), "{entry}: {choice}");
            }
            let frame = link.submit(&work, &[output.bind(&target)]).unwrap();
            link.wait(frame).unwrap();
            assert_eq!(machine.read(&target), bytemuck::bytes_of(&[101u32, 100, 103, 102]), "{entry}: {choice}");
        }
    }
}
