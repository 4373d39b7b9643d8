//! The wgpu side, under the validation layer: on the CPU back end, on the stand-in drivers and on a GPU.
#![cfg(feature = "wgpu31")]

mod clearing;
mod frames;
mod instance;
mod machine;
mod refusals;
mod resources;

use machine::{Kind, Machine};

/// Makes a test of each case on each machine.
macro_rules! cases {
    (every_api: $every:tt, vulkan: $vulkan:tt) => {
        cases!(@on cpu, Cpu, [], $every $vulkan);
        cases!(@on shaders, Shaders, [], $every $vulkan);
        #[cfg(target_os = "linux")]
        cases!(@on cuda_stand_in, CudaStandIn, [], $every $vulkan);
        cases!(@on gpu, Nvidia, [ignore = "needs an NVIDIA GPU"], $every $vulkan);
        #[cfg(all(windows, feature = "d3d12"))]
        cases!(@on d3d12, D3d12, [], $every);
    };
    (@on $name:ident, $kind:ident, $marks:tt, $([$($module:ident::$case:ident,)*])*) => {
        mod $name {
            $($(cases!(@one $kind, $marks, $module::$case);)*)*
        }
    };
    (@one $kind:ident, [$($mark:meta)?], $module:ident::$case:ident) => {
        #[test]
        $(#[$mark])?
        fn $case() {
            crate::Machine::run(crate::Kind::$kind, crate::$module::$case);
        }
    };
}

cases! {
    every_api: [
        frames::frames_follow_each_other_with_no_wait,
        frames::a_frame_ends_with_no_further_submission,
        frames::another_thread_may_use_the_queue_and_the_textures,
        frames::a_borrowed_device_works,
        clearing::a_new_input_is_zero_and_a_new_output_is_kept,
        clearing::a_discarded_input_is_zero_and_a_discarded_output_is_kept,
        clearing::what_the_work_leaves_alone_is_zero,
        resources::mip_levels_and_layers_are_kept_apart,
        resources::depth_is_read_in_every_format,
        resources::whole_buffers_are_planes,
        resources::ranges_of_a_buffer_are_planes,
        resources::resources_may_go_while_in_flight,
        resources::another_thread_may_destroy_a_texture_at_any_moment,
        resources::a_callback_may_destroy_an_output_within_the_frames_own_submission,
        refusals::unfit_resources_are_refused,
        refusals::a_refused_frame_leaves_the_link_working,
        refusals::a_destroyed_device_is_reported_as_lost,
    ],
    vulkan: [
        refusals::a_mapped_output_fails_its_frame,
    ]
}

#[cfg(target_os = "linux")]
#[test]
fn frames_follow_each_other_on_the_hip_stand_in() {
    Machine::run(Kind::HipStandIn, frames::frames_follow_each_other_with_no_wait);
}

#[cfg(target_os = "linux")]
#[test]
fn a_published_frame_is_refused_whole() {
    Machine::run(Kind::Cpu, refusals::a_published_frame_is_refused_whole);
}
