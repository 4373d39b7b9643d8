//! Direct3D 12's rules for barriers, which neither Wine nor vkd3d-proton enforces.

use super::*;
use crate::d3d12::state::Held;

#[test]
fn a_texture_with_simultaneous_access_stays_in_the_common_layout() {
    let gpu = Headless::builder().open().unwrap();
    for (flags, expected) in [
        (D3D12_RESOURCE_FLAG_ALLOW_SIMULTANEOUS_ACCESS, D3D12_BARRIER_LAYOUT_COMMON),
        (D3D12_RESOURCE_FLAG_NONE, D3D12_BARRIER_LAYOUT_COPY_SOURCE),
    ] {
        let resource = &create(&gpu, Format::Rgba8Unorm, [4, 4], |desc| desc.Flags = flags);
        let held = Held { resource, subresource: Some(0), state: State::COMMON };
        assert_eq!(held.layout(D3D12_BARRIER_LAYOUT_COPY_SOURCE), expected);
    }
}

#[test]
fn each_queue_takes_only_the_states_that_it_can_leave() {
    let layout = |layout: D3D12_BARRIER_LAYOUT| State::Enhanced { layout: layout.0, access: 0, sync: 1 };
    for (state, expected) in [
        (State::UNORDERED_ACCESS, [true, true]),
        (State::RENDER_TARGET, [true, false]),
        (State::Legacy(D3D12_RESOURCE_STATE_ALL_SHADER_RESOURCE.0), [true, false]),
        (layout(D3D12_BARRIER_LAYOUT_SHADER_RESOURCE), [true, true]),
        (layout(D3D12_BARRIER_LAYOUT_DEPTH_STENCIL_READ), [true, false]),
        (layout(D3D12_BARRIER_LAYOUT_DIRECT_QUEUE_UNORDERED_ACCESS), [true, false]),
        (layout(D3D12_BARRIER_LAYOUT_COMPUTE_QUEUE_UNORDERED_ACCESS), [false, true]),
        (layout(D3D12_BARRIER_LAYOUT_VIDEO_DECODE_WRITE), [false, false]),
    ] {
        let queues = [D3D12_COMMAND_LIST_TYPE_DIRECT, D3D12_COMMAND_LIST_TYPE_COMPUTE];
        assert_eq!(queues.map(|queue| state.check_queue(true, queue).is_ok()), expected, "{state:?}");
    }
}
