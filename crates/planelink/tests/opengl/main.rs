//! The conformance suite on OpenGL and OpenGL ES, and the cases that are theirs alone.
#![cfg(target_os = "linux")]
#![allow(dead_code, reason = "OpenGL has no command buffers, which some of the suite's cases need")]

mod app;
#[path = "../suite/calls.rs"]
mod calls;
#[macro_use]
#[path = "../suite/cases.rs"]
mod cases;
#[path = "../suite/choice.rs"]
mod choice;
mod context;
#[path = "../suite/data.rs"]
mod data;
#[path = "../suite/formats.rs"]
mod formats;
mod images;
#[path = "../suite/machine.rs"]
mod machine;
mod manners;
#[path = "../suite/programs.rs"]
mod programs;
#[path = "../suite/shaders.rs"]
mod shaders;
#[path = "../suite/shapes.rs"]
mod shapes;
mod soundness;
#[path = "../suite/works.rs"]
mod works;

macro_rules! on_any_back_end {
    ($(#[$attribute:meta])* $kind:ident) => {
        cases!($(#[$attribute])* $kind:
            formats::exact_planes_keep_every_bit
            formats::values_reach_the_work
            formats::values_reach_the_texture
            formats::planes_are_converted_both_ways
            formats::planar_planes_keep_their_texels
            shapes::sizes_run_from_one_texel_to_the_limit
            shapes::only_the_rectangle_is_touched
            shapes::only_the_mip_level_and_layer_are_touched
            shapes::planes_are_resized_with_frames_in_flight
            calls::frames_in_flight_keep_their_own_data
            calls::in_place_frames_never_see_their_old_texels
            calls::one_slot_follows_every_change_of_binding
            works::sampling_is_bilinear
            works::a_host_callback_runs_on_any_back_end
            programs::fills_and_copies_touch_only_their_ranges
            programs::planes_are_cleared_and_copied_across_formats
            choice::the_fastest_route_is_taken_and_explained
            choice::a_forced_route_never_falls_back
            choice::bad_bindings_are_refused
            images::renderbuffers_and_framebuffers_are_planes
            images::samples_are_resolved
            images::depth_is_written_and_stencil_is_left_alone
            images::three_channels_and_mutable_textures_are_taken
            images::another_process_serves_the_frames
            manners::the_state_is_left_as_it_was
            manners::another_context_is_refused
            manners::an_image_that_has_changed_is_refused
            manners::a_fallback_is_explained
        );
    };
}

macro_rules! with_a_driver {
    ($(#[$attribute:meta])* $kind:ident) => {
        on_any_back_end!($(#[$attribute])* $kind);
        cases!($(#[$attribute])* $kind:
            works::a_chain_keeps_scratch_and_takes_variables
            programs::a_long_chain_runs_in_order_with_each_frames_values
            works::a_closed_kernel_takes_pointers
            works::a_stream_callback_gets_its_planes
        );
    };
}

// A module's name chooses its context: see `context::asked_for`.
mod cpu {
    on_any_back_end!(Cpu);
}

mod es {
    on_any_back_end!(Cpu);
}

mod unshared {
    on_any_back_end!(Cpu);
}

mod es_unshared {
    on_any_back_end!(Cpu);
}

macro_rules! with_shaders {
    ($(#[$attribute:meta])*) => {
        cases!($(#[$attribute])* Shaders:
            formats::values_reach_the_work
            shapes::only_the_rectangle_is_touched
            calls::frames_in_flight_keep_their_own_data
            shaders::a_chain_runs_in_order_with_each_frames_values
            shaders::results_pass_through_the_links_own_textures
        );
    };
}

mod with_shaders {
    with_shaders!();
}

mod gpu_shaders {
    with_shaders!(#[ignore = "needs a GPU"]);
}

mod cuda_stand_in {
    with_a_driver!(CudaStandIn);
}

mod hip_stand_in {
    cases!(HipStandIn: calls::frames_in_flight_keep_their_own_data works::a_stream_callback_gets_its_planes);
}

mod gpu {
    with_a_driver!(
        #[ignore = "needs an NVIDIA GPU"]
        Nvidia
    );
}

mod gpu_es {
    cases!(#[ignore = "needs an NVIDIA GPU"] Nvidia:
        calls::frames_in_flight_keep_their_own_data
        images::renderbuffers_and_framebuffers_are_planes
        images::samples_are_resolved
        manners::the_state_is_left_as_it_was
    );
}
