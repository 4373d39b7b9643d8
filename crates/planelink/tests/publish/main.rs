//! Published links, with the consumer on a thread of its own. The Python package's tests use real processes.
#![cfg(target_os = "linux")]

mod faults;
mod frames;
mod peer;
mod rig;
mod socket;
mod tensors;
mod users;
mod versions;

macro_rules! cases {
    ($(#[$attribute:meta])* $way:ident:) => {};
    ($(#[$attribute:meta])* $way:ident: $module:ident::$case:ident $($rest:tt)*) => {
        #[test]
        $(#[$attribute])*
        fn $case() {
            crate::rig::Rig::run(crate::rig::Way::$way, crate::$module::$case);
        }
        cases!($(#[$attribute])* $way: $($rest)*);
    };
}

macro_rules! on_any_route {
    ($(#[$attribute:meta])* $way:ident) => {
        cases!($(#[$attribute])* $way:
            frames::every_frame_has_its_own_result
            frames::a_plane_that_is_kept_keeps_its_contents
            frames::sizes_change_with_frames_in_flight
            frames::the_consumer_chooses_the_layout
            frames::a_planar_plane_is_interleaved_on_request
            tensors::a_tensor_is_dense_and_keeps_the_stored_values
            tensors::an_output_takes_the_inputs_alpha
            tensors::a_consumer_that_only_reads_changes_nothing
            frames::a_per_thread_stream_is_waited_for_on_any_thread
            frames::a_split_frame_is_served
            frames::each_frame_brings_its_own_values
            frames::a_depth_output_survives_a_resize_that_is_undone
            frames::a_slow_consumer_gets_the_latest_frame
            frames::a_failed_frame_is_cleared_and_reported
            faults::a_consumer_that_leaves_is_replaced
            faults::a_consumer_that_stalls_is_dropped
            faults::a_stalled_viewer_gives_way
            faults::closing_the_link_ends_the_frames
        );
    };
}

mod cpu {
    on_any_route!(Cpu);
}

mod cuda_stand_in {
    on_any_route!(CudaStandIn);
    cases!(CudaStandIn:
        frames::no_host_waits_for_a_stream
        frames::host_memory_is_there_for_the_asking
        faults::the_longest_timeout_is_no_fault
        faults::a_stream_that_stalls_does_not_hold_the_queue
        faults::a_stream_is_freed_from_a_hung_renderer
        faults::a_stream_is_freed_when_the_renderer_hangs_up
    );
}

mod hip_stand_in {
    on_any_route!(HipStandIn);
}

mod gpu {
    on_any_route!(
        #[ignore = "needs an NVIDIA GPU"]
        Nvidia
    );
    cases!(#[ignore = "needs an NVIDIA GPU"] Nvidia:
        frames::no_host_waits_for_a_stream
        frames::host_memory_is_there_for_the_asking
        faults::a_stream_is_freed_from_a_hung_renderer
        faults::a_stream_is_freed_when_the_renderer_hangs_up
    );
}
