//! It needs more than the GPU suite's pack has, so it is run by name. scripts/gpu-pack says how.

use crate::{
    anywhere::try_sample,
    gpu::{try_all, try_shaders},
    rig::{Api, Machine, Run},
};

#[test]
#[ignore = "needs an NVIDIA GPU, and vkd3d-proton"]
fn every_kind_of_work_runs_in_a_split_list_and_then_inline() {
    try_shaders(Api::D3d12);
    // vkd3d-proton leaves them off, and the layer turns them on.
    try_sample(Run::new(Api::D3d12, Machine::Gpu).attach("--set matrices=on"));
    try_all(Api::D3d12, ["buffer+worker", "image+inline"]);
}
