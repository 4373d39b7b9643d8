//! What a stream callback is given.

use std::ffi::c_void;

use planelink_driver::Stream;

use crate::{
    Format, FrameId, Plane, Result, Values,
    plan::{FramePlan, PlaneUse},
    route::Needs,
};

/// The form in which a stream callback takes a plane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum View {
    /// A pitched device pointer.
    Pointer,
    /// An array and a surface object over it. It needs a shared texture.
    Array,
    /// Whichever is faster, for kernels that take [`DevicePlane::descriptor`].
    Any,
}

impl From<View> for Needs {
    fn from(view: View) -> Self {
        Self { pointer: view == View::Pointer, array: view == View::Array, ..Self::default() }
    }
}

/// One frame, as a stream callback sees it. The link's context is current.
///
/// The planes are ready for whatever is queued on the stream, and go back to the renderer after it.
pub struct StreamFrame<'a> {
    pub(crate) plan: &'a FramePlan,
    pub(crate) stream: &'a Stream,
}

impl<'a> StreamFrame<'a> {
    /// The frame.
    pub fn id(&self) -> FrameId {
        self.plan.id
    }

    /// The values that the frame was made with.
    pub fn values(&self) -> &'a Values {
        &self.plan.values
    }

    /// The stream to queue the work on. [`Stream::raw`] is the `CUstream` or `hipStream_t`.
    pub fn stream(&self) -> &'a Stream {
        self.stream
    }

    /// One of the planes that the work declared.
    pub fn plane(&self, plane: Plane) -> Result<DevicePlane<'a>> {
        self.plan.position(plane).map(|index| DevicePlane(&self.plan.planes[index]))
    }
}

/// A plane in device memory, valid for the work of one frame.
#[derive(Clone, Copy)]
pub struct DevicePlane<'a>(&'a PlaneUse);

impl<'a> DevicePlane<'a> {
    /// The format of the texels.
    pub fn format(&self) -> Format {
        self.0.shape.shared
    }

    /// The width of the used rectangle.
    pub fn width(&self) -> u32 {
        self.0.rect.width
    }

    /// The height of the used rectangle.
    pub fn height(&self) -> u32 {
        self.0.rect.height
    }

    /// The address of the used rectangle's first texel, or 0 for an array.
    pub fn address(&self) -> u64 {
        self.0.view.address
    }

    /// The bytes from one row to the next, or 0 for an array.
    pub fn pitch(&self) -> u32 {
        self.0.view.pitch
    }

    /// The bytes from one channel to the next if the plane is planar, and otherwise 0.
    pub fn channel_stride(&self) -> u64 {
        self.0.view.channel_stride
    }

    /// The `CUarray` or `hipArray_t` of the whole texture, or null for a pointer.
    pub fn array(&self) -> *mut c_void {
        self.0.import.as_ref().map_or(std::ptr::null_mut(), |import| import.array())
    }

    /// A surface object over the array, or 0 for a pointer.
    pub fn surface(&self) -> u64 {
        self.0.view.surface
    }

    /// Where the used rectangle starts in the array.
    pub fn origin(&self) -> [u32; 2] {
        [self.0.view.x, self.0.view.y]
    }

    /// The kernel header's `pl_plane`, to pass by value.
    pub fn descriptor(&self) -> &'a [u8] {
        bytemuck::bytes_of(&self.0.view)
    }
}
