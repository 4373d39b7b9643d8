//! The conformance suite. Each case runs on every machine that it applies to, and there on every route.
//!
//! On Windows, and so under Wine, the graphics API is Direct3D 12.
#![cfg_attr(windows, allow(dead_code, unused_imports, reason = "some cases are Vulkan's alone"))]

#[cfg_attr(windows, path = "d3d12/app.rs")]
mod app;
mod buffers;
mod calls;
#[macro_use]
mod cases;
mod choice;
#[cfg(windows)]
#[path = "d3d12/cases.rs"]
mod d3d12;
mod data;
#[cfg(not(windows))]
mod demands;
mod formats;
mod machine;
#[cfg(target_os = "linux")]
mod present;
mod programs;
mod shaders;
mod shapes;
#[cfg(not(windows))]
mod vulkan;
mod works;

macro_rules! on_any_back_end {
    ($(#[$attribute:meta])* $kind:ident) => {
        cases!($(#[$attribute])* $kind:
            formats::exact_planes_keep_every_bit
            formats::values_reach_the_work
            formats::values_reach_the_texture
            formats::any_one_usage_is_enough
            formats::planes_are_converted_both_ways
            formats::planar_planes_keep_their_texels
            shapes::sizes_run_from_one_texel_to_the_limit
            shapes::only_the_rectangle_is_touched
            shapes::only_the_mip_level_and_layer_are_touched
            shapes::planes_are_resized_with_frames_in_flight
            buffers::buffers_are_planes_too
            calls::frames_in_flight_keep_their_own_data
            calls::in_place_frames_never_see_their_old_texels
            calls::one_slot_follows_every_change_of_binding
            calls::split_frames_run_between_command_buffers
            calls::late_outputs_go_to_the_next_texture
            calls::a_cancelled_frame_frees_its_slot
            calls::a_frame_reports_its_route_and_time
            works::sampling_is_bilinear
            works::unwritten_texels_show_no_other_memory
            works::a_host_callback_runs_on_any_back_end
            programs::fills_and_copies_touch_only_their_ranges
            programs::planes_are_cleared_and_copied_across_formats
            programs::bad_steps_are_refused
            programs::a_callback_that_lags_gets_its_own_frames_values
            choice::the_fastest_route_is_taken_and_explained
            choice::a_forced_route_never_falls_back
            choice::bad_bindings_are_refused
        );
        #[cfg(not(windows))]
        cases!($(#[$attribute])* $kind:
            formats::integer_views_are_exact_without_transfers
            vulkan::writing_depth_leaves_stencil_alone
            formats::float_depth_is_written_within_0_to_1
            vulkan::the_consumer_waits_for_a_withheld_signal
        );
        #[cfg(windows)]
        cases!($(#[$attribute])* $kind: d3d12::the_queue_waits_for_withheld_work);
    };
}

macro_rules! with_kernels {
    ($(#[$attribute:meta])* $kind:ident) => {
        on_any_back_end!($(#[$attribute])* $kind);
        cases!($(#[$attribute])* $kind:
            works::a_chain_keeps_scratch_and_takes_variables
            programs::a_long_chain_runs_in_order_with_each_frames_values
            programs::a_kernel_finds_a_frames_values_by_name
            works::a_closed_kernel_takes_pointers
        );
    };
}

macro_rules! with_a_driver {
    ($(#[$attribute:meta])* $kind:ident) => {
        with_kernels!($(#[$attribute])* $kind);
        cases!($(#[$attribute])* $kind:
            works::a_stream_callback_gets_its_planes
            choice::bad_kernels_are_refused
        );
    };
}

macro_rules! with_inline_kernels {
    ($(#[$attribute:meta])* $kind:ident) => {
        with_a_driver!($(#[$attribute])* $kind);
        cases!($(#[$attribute])* $kind:
            calls::recorded_frames_run_in_place
            shaders::shaders_and_inline_kernels_share_a_program
        );
        #[cfg(not(windows))]
        cases!($(#[$attribute])* $kind: choice::memory_is_chosen_plane_by_plane);
    };
}

macro_rules! with_shaders {
    ($(#[$attribute:meta])*) => {
        on_any_back_end!($(#[$attribute])* Shaders);
        cases!($(#[$attribute])* Shaders:
            calls::recorded_frames_run_in_place
            shaders::a_chain_runs_in_order_with_each_frames_values
            shaders::blocks_take_values_number_by_number
            shaders::a_shaders_own_images_are_any_plane
            shaders::results_pass_through_the_links_own_textures
            shaders::what_the_device_cannot_run_is_refused
            shaders::bad_arguments_are_refused
        );
    };
}

#[cfg(not(windows))]
mod with_shaders {
    with_shaders!();
}

#[cfg(not(windows))]
mod gpu_shaders {
    with_shaders!(#[ignore = "needs a GPU"]);
}

#[cfg(windows)]
mod proton_shaders {
    with_shaders!(#[ignore = "needs vkd3d-proton"]);
}

mod cpu {
    on_any_back_end!(Cpu);
}

#[cfg(not(windows))]
mod cpu_kernels {
    with_kernels!(CpuKernels);
}

#[cfg(target_os = "linux")]
mod cuda_stand_in {
    with_inline_kernels!(CudaStandIn);
}

#[cfg(target_os = "linux")]
mod hip_stand_in {
    with_a_driver!(HipStandIn);
}

#[cfg(target_os = "linux")]
mod zluda_stand_in {
    with_a_driver!(ZludaStandIn);
}

/// On an NVIDIA GPU or its stand-in, with the bridge.
#[cfg(windows)]
mod proton {
    with_inline_kernels!(
        #[ignore = "needs vkd3d-proton"]
        Nvidia
    );
    cases!(#[ignore = "needs vkd3d-proton"] Nvidia: d3d12::the_stencil_plane_is_left_alone);
}

#[cfg(not(windows))]
mod gpu {
    with_inline_kernels!(
        #[ignore = "needs an NVIDIA GPU"]
        Nvidia
    );
    cases!(#[ignore = "needs an NVIDIA GPU"] Nvidia:
        works::a_closed_kernel_takes_textures_and_surfaces
        works::source_is_compiled_at_run_time
        demands::a_kernel_gets_what_it_asks_for_and_inline_only_what_is_safe
    );
}
