//! The state that the application keeps a resource in, and the barriers out of it and back.

use windows::{Win32::Graphics::Direct3D12::*, core::Interface};

use super::com;
use crate::{Error, Result};

/// The state that a resource is in where a frame's commands are recorded or submitted. A frame leaves it in that state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum State {
    /// A `D3D12_RESOURCE_STATES`.
    Legacy(i32),
    /// The `After` side of the resource's last enhanced barrier.
    Enhanced {
        /// A `D3D12_BARRIER_LAYOUT`. A buffer has none, and ignores it.
        layout: i32,
        /// A `D3D12_BARRIER_ACCESS`.
        access: i32,
        /// A `D3D12_BARRIER_SYNC`.
        sync: i32,
    },
    /// Between a `BEGIN_ONLY` barrier and its `END_ONLY`. Nothing may use a resource there, so this is refused.
    InSplitBarrier,
}

impl State {
    /// `D3D12_RESOURCE_STATE_COMMON`.
    pub const COMMON: Self = Self::Legacy(0);
    /// `D3D12_RESOURCE_STATE_RENDER_TARGET`.
    pub const RENDER_TARGET: Self = Self::Legacy(0x4);
    /// `D3D12_RESOURCE_STATE_UNORDERED_ACCESS`.
    pub const UNORDERED_ACCESS: Self = Self::Legacy(0x8);
    /// `D3D12_RESOURCE_STATE_DEPTH_WRITE`.
    pub const DEPTH_WRITE: Self = Self::Legacy(0x10);
    /// `D3D12_RESOURCE_STATE_NON_PIXEL_SHADER_RESOURCE`.
    pub const NON_PIXEL_SHADER_RESOURCE: Self = Self::Legacy(0x40);

    /// Refuses a state that a frame cannot start from and return to.
    pub(super) fn check(self, is_texture: bool, has_enhanced: bool) -> Result<()> {
        let fault = match self {
            Self::Legacy(_) => return Ok(()),
            Self::Enhanced { sync, .. } if sync & D3D12_BARRIER_SYNC_SPLIT.0 == 0 => match self {
                _ if !has_enhanced => "this device has no enhanced barriers; give the resource's legacy state",
                Self::Enhanced { layout, .. } if is_texture && layout == D3D12_BARRIER_LAYOUT_UNDEFINED.0 => {
                    "a texture cannot be returned to the undefined layout; give it a layout first"
                }
                _ => return Ok(()),
            },
            _ => "the resource is inside an unfinished split barrier; end the barrier first",
        };
        Err(Error::invalid(fault))
    }

    /// Refuses a state that a list for this kind of queue cannot name in a barrier.
    pub(super) fn check_queue(self, is_texture: bool, queue: D3D12_COMMAND_LIST_TYPE) -> Result<()> {
        let on_compute = queue == D3D12_COMMAND_LIST_TYPE_COMPUTE;
        let fits = match self {
            // An upload heap never leaves its state, which includes that of a copy's source.
            Self::Legacy(state) if !is_texture && state & D3D12_RESOURCE_STATE_COPY_SOURCE.0 != 0 => true,
            Self::Legacy(state) => !on_compute || GRAPHICS_STATES.iter().all(|only| state & only.0 == 0),
            Self::Enhanced { layout, access, .. } => {
                (!is_texture || layout_fits(D3D12_BARRIER_LAYOUT(layout), on_compute))
                    && (!on_compute || GRAPHICS_ACCESSES.iter().all(|only| access & only.0 == 0))
            }
            Self::InSplitBarrier => true,
        };
        let kind = if on_compute { "compute" } else { "direct" };
        let refusal =
            || Error::invalid(format!("a {kind} queue cannot take a resource out of {self:x?}; change that first"));
        fits.then_some(()).ok_or_else(refusal)
    }

    /// The form in which a [`Resource`](crate::Resource) carries it.
    pub(super) fn pack(self) -> [u64; 2] {
        match self {
            Self::Legacy(state) => [0, u64::from(state as u32)],
            Self::Enhanced { layout, access, .. } => [1, u64::from(layout as u32) << 32 | u64::from(access as u32)],
            Self::InSplitBarrier => [2, 0],
        }
    }

    pub(super) fn unpack([kind, bits]: [u64; 2]) -> Self {
        match kind {
            0 => Self::Legacy(bits as i32),
            1 => Self::Enhanced { layout: (bits >> 32) as i32, access: bits as i32, sync: D3D12_BARRIER_SYNC_ALL.0 },
            _ => Self::InSplitBarrier,
        }
    }

    /// The state for `purpose`, in the same kind of barrier.
    fn with(self, purpose: Purpose) -> Self {
        let (legacy, layout, access) = match purpose {
            Purpose::CopyFrom => {
                (D3D12_RESOURCE_STATE_COPY_SOURCE, D3D12_BARRIER_LAYOUT_COPY_SOURCE, D3D12_BARRIER_ACCESS_COPY_SOURCE)
            }
            Purpose::CopyTo => {
                (D3D12_RESOURCE_STATE_COPY_DEST, D3D12_BARRIER_LAYOUT_COPY_DEST, D3D12_BARRIER_ACCESS_COPY_DEST)
            }
            Purpose::Share => (D3D12_RESOURCE_STATE_COMMON, D3D12_BARRIER_LAYOUT_COMMON, D3D12_BARRIER_ACCESS_COMMON),
        };
        match self {
            // A combination of read states that includes ours will do, and an upload heap cannot leave its own.
            Self::Legacy(state) if purpose == Purpose::CopyFrom && state & legacy.0 != 0 => self,
            Self::Legacy(_) => Self::Legacy(legacy.0),
            _ => Self::Enhanced { layout: layout.0, access: access.0, sync: D3D12_BARRIER_SYNC_ALL.0 },
        }
    }
}

const GRAPHICS_STATES: [D3D12_RESOURCE_STATES; 9] = [
    D3D12_RESOURCE_STATE_INDEX_BUFFER,
    D3D12_RESOURCE_STATE_RENDER_TARGET,
    D3D12_RESOURCE_STATE_DEPTH_WRITE,
    D3D12_RESOURCE_STATE_DEPTH_READ,
    D3D12_RESOURCE_STATE_PIXEL_SHADER_RESOURCE,
    D3D12_RESOURCE_STATE_STREAM_OUT,
    D3D12_RESOURCE_STATE_RESOLVE_DEST,
    D3D12_RESOURCE_STATE_RESOLVE_SOURCE,
    D3D12_RESOURCE_STATE_SHADING_RATE_SOURCE,
];

const GRAPHICS_ACCESSES: [D3D12_BARRIER_ACCESS; 8] = [
    D3D12_BARRIER_ACCESS_INDEX_BUFFER,
    D3D12_BARRIER_ACCESS_RENDER_TARGET,
    D3D12_BARRIER_ACCESS_DEPTH_STENCIL_WRITE,
    D3D12_BARRIER_ACCESS_DEPTH_STENCIL_READ,
    D3D12_BARRIER_ACCESS_STREAM_OUTPUT,
    D3D12_BARRIER_ACCESS_RESOLVE_DEST,
    D3D12_BARRIER_ACCESS_RESOLVE_SOURCE,
    D3D12_BARRIER_ACCESS_SHADING_RATE_SOURCE,
];

fn layout_fits(layout: D3D12_BARRIER_LAYOUT, on_compute: bool) -> bool {
    /// `DIRECT_QUEUE_GENERIC_READ_COMPUTE_QUEUE_ACCESSIBLE`, which is newer than our bindings.
    const READ_ON_BOTH: D3D12_BARRIER_LAYOUT = D3D12_BARRIER_LAYOUT(31);
    let within = |first: D3D12_BARRIER_LAYOUT, last: D3D12_BARRIER_LAYOUT| (first.0..=last.0).contains(&layout.0);
    match layout {
        D3D12_BARRIER_LAYOUT_COMMON
        | D3D12_BARRIER_LAYOUT_GENERIC_READ
        | D3D12_BARRIER_LAYOUT_UNORDERED_ACCESS
        | D3D12_BARRIER_LAYOUT_SHADER_RESOURCE
        | D3D12_BARRIER_LAYOUT_COPY_SOURCE
        | D3D12_BARRIER_LAYOUT_COPY_DEST => true,
        _ if within(D3D12_BARRIER_LAYOUT_COMPUTE_QUEUE_COMMON, D3D12_BARRIER_LAYOUT_COMPUTE_QUEUE_COPY_DEST) => {
            on_compute
        }
        // A compute queue can read it, but not leave it.
        READ_ON_BOTH => !on_compute,
        _ if within(D3D12_BARRIER_LAYOUT_VIDEO_DECODE_READ, D3D12_BARRIER_LAYOUT_VIDEO_ENCODE_WRITE) => false,
        _ => !on_compute && layout != D3D12_BARRIER_LAYOUT_VIDEO_QUEUE_COMMON,
    }
}

/// What a frame does with one of the application's resources.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    CopyFrom,
    CopyTo,
    /// Hands it to the compute side.
    Share,
}

/// One subresource, or a whole buffer, in the application's state.
#[derive(Clone, Copy)]
pub(super) struct Held<'a> {
    pub resource: &'a ID3D12Resource,
    /// `None` for a buffer.
    pub subresource: Option<u32>,
    pub state: State,
}

impl<'a> Held<'a> {
    /// A buffer of ours, which is in the common state between commands.
    pub fn buffer(resource: &'a ID3D12Resource) -> Self {
        Self { resource, subresource: None, state: State::COMMON }
    }

    /// A texture with simultaneous access may have no layout but the common one.
    pub fn layout(self, wanted: D3D12_BARRIER_LAYOUT) -> D3D12_BARRIER_LAYOUT {
        // SAFETY: the call only reads.
        let flags = unsafe { self.resource.GetDesc() }.Flags;
        if flags.contains(D3D12_RESOURCE_FLAG_ALLOW_SIMULTANEOUS_ACCESS) { D3D12_BARRIER_LAYOUT_COMMON } else { wanted }
    }

    /// # Safety
    /// `list` is open, and the resource is in its state at this point of it.
    pub unsafe fn enter(self, list: &ID3D12GraphicsCommandList, purpose: Purpose) {
        // SAFETY: passed on to the caller.
        unsafe { self.change(list, self.state, self.state.with(purpose)) }
    }

    /// # Safety
    /// `list` is open, and runs after the commands in which the resource entered the state for `purpose`.
    pub unsafe fn leave(self, list: &ID3D12GraphicsCommandList, purpose: Purpose) {
        // SAFETY: passed on to the caller.
        unsafe { self.change(list, self.state.with(purpose), self.state) }
    }

    /// # Safety
    /// `list` is open, and the resource is in the state `from` at this point of it.
    pub unsafe fn change(self, list: &ID3D12GraphicsCommandList, from: State, to: State) {
        let subresource = self.subresource.unwrap_or(D3D12_RESOURCE_BARRIER_ALL_SUBRESOURCES);
        match (from, to) {
            (State::Legacy(before), State::Legacy(after)) if before != after => {
                let transition = D3D12_RESOURCE_TRANSITION_BARRIER {
                    pResource: com::lend(self.resource),
                    Subresource: subresource,
                    StateBefore: D3D12_RESOURCE_STATES(before),
                    StateAfter: D3D12_RESOURCE_STATES(after),
                };
                let barrier = D3D12_RESOURCE_BARRIER_0 { Transition: std::mem::ManuallyDrop::new(transition) };
                // SAFETY: passed on to the caller.
                unsafe { list.ResourceBarrier(&[D3D12_RESOURCE_BARRIER { Anonymous: barrier, ..Default::default() }]) };
            }
            (
                State::Enhanced { layout: old_layout, access: old_access, .. },
                State::Enhanced { layout, access, .. },
            ) => {
                // Such a state is only accepted on a device whose lists have this interface.
                let Ok(list) = list.cast::<ID3D12GraphicsCommandList7>() else { return };
                let [old_layout, layout] = [old_layout, layout].map(|layout| self.layout(D3D12_BARRIER_LAYOUT(layout)));
                // We cannot know all that the application does on either side, so both scopes are everything.
                let buffer = D3D12_BUFFER_BARRIER {
                    SyncBefore: D3D12_BARRIER_SYNC_ALL,
                    SyncAfter: D3D12_BARRIER_SYNC_ALL,
                    AccessBefore: D3D12_BARRIER_ACCESS(old_access),
                    AccessAfter: D3D12_BARRIER_ACCESS(access),
                    pResource: com::lend(self.resource),
                    Offset: 0,
                    Size: u64::MAX,
                };
                let texture = D3D12_TEXTURE_BARRIER {
                    SyncBefore: buffer.SyncBefore,
                    SyncAfter: buffer.SyncAfter,
                    AccessBefore: buffer.AccessBefore,
                    AccessAfter: buffer.AccessAfter,
                    LayoutBefore: old_layout,
                    LayoutAfter: layout,
                    pResource: com::lend(self.resource),
                    Subresources: D3D12_BARRIER_SUBRESOURCE_RANGE {
                        IndexOrFirstMipLevel: subresource,
                        ..Default::default()
                    },
                    Flags: D3D12_TEXTURE_BARRIER_FLAG_NONE,
                };
                let (kind, barriers) = match self.subresource {
                    Some(_) => (D3D12_BARRIER_TYPE_TEXTURE, D3D12_BARRIER_GROUP_0 { pTextureBarriers: &texture }),
                    None => (D3D12_BARRIER_TYPE_BUFFER, D3D12_BARRIER_GROUP_0 { pBufferBarriers: &buffer }),
                };
                // SAFETY: passed on to the caller.
                unsafe { list.Barrier(&[D3D12_BARRIER_GROUP { Type: kind, NumBarriers: 1, Anonymous: barriers }]) };
            }
            _ => {}
        }
    }
}

pub(super) fn has_enhanced_barriers(device: &ID3D12Device) -> bool {
    let mut options = D3D12_FEATURE_DATA_D3D12_OPTIONS12::default();
    let bytes = size_of_val(&options) as u32;
    // SAFETY: the struct is the one for this feature.
    let known = unsafe { device.CheckFeatureSupport(D3D12_FEATURE_D3D12_OPTIONS12, (&raw mut options).cast(), bytes) };
    known.is_ok() && options.EnhancedBarriersSupported.as_bool()
}
