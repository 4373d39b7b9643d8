//! On an NVIDIA GPU. Each kernel runs on a stream before it runs inline.

use crate::{
    anywhere::try_sample,
    conventions::{TOGETHER, try_each},
    rig::{Api, Machine, Run},
    work::{try_kernel, try_model, try_network},
};

pub fn try_shaders(api: Api) {
    try_each(|| Run::new(api, Machine::Gpu), &[TOGETHER], "as shaders by image+inline");
    try_network(Run::new(api, Machine::Gpu));
    try_sample(Run::new(api, Machine::Gpu));
}

pub fn try_all(api: Api, routes: [&str; 2]) {
    for route in routes {
        let start = || Run::new(api, Machine::Gpu).route(route);
        try_each(start, &[TOGETHER], route);
        try_model(start(), route);
        try_kernel(start());
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn every_kind_of_work_runs_late_on_a_stream_and_then_inline() {
    try_all(Api::Vulkan, ["buffer+semaphore", "image+inline"]);
}

#[test]
#[ignore = "needs a GPU"]
fn shaders_and_networks_run_inline() {
    try_shaders(Api::Vulkan);
}
