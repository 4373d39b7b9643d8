//! Work that is a callback, on a stream or on the host.

use std::{
    ffi::{c_char, c_void},
    sync::{Arc, OnceLock},
};

use planelink::{HostFrame, HostPlane, Link, Plane, StreamFrame, View, Work};

use crate::{
    boundary::{c_text, create, fill, give, prefixed, read, required, slice},
    calls::planelink_frame_id,
    error::{Failure, Outcome, PLANELINK_ERROR_CALLBACK, call, call_back, planelink_result},
    format::planelink_format,
    kernels::planelink_work,
    link::{enter, planelink_link},
    plane::{planelink_plane, planes_of},
    values::{find_value, planelink_value},
};

/// One frame, as a stream callback sees it, until that returns.
pub struct planelink_stream_frame<'a>(&'a StreamFrame<'a>);

/// One frame, as a host callback sees it, until that returns. Only the callback's own thread may use it.
pub struct planelink_host_frame<'a>(&'a HostFrame<'a>);

/// A `PLANELINK_VIEW_`: the form in which a stream callback takes a plane.
pub type planelink_view = u32;

/// A pitched device pointer.
pub const PLANELINK_VIEW_POINTER: planelink_view = 0;
/// An array and a surface object over it. It needs a shared texture.
pub const PLANELINK_VIEW_ARRAY: planelink_view = 1;
/// Whichever is faster, for kernels that take the plane's `descriptor`.
pub const PLANELINK_VIEW_ANY: planelink_view = 2;

/// Queues a frame's work on its stream, with the link's context current. Any result but `PLANELINK_OK` fails the frame.
pub type planelink_stream_callback =
    Option<unsafe extern "C" fn(user_data: *mut c_void, frame: *const planelink_stream_frame) -> planelink_result>;

/// Does a frame's work on its mapped planes. Any result but `PLANELINK_OK` fails the frame.
pub type planelink_host_callback =
    Option<unsafe extern "C" fn(user_data: *mut c_void, frame: *const planelink_host_frame) -> planelink_result>;

/// Called once, on any thread, when the work is destroyed and its last frame is over. Never if making the work fails.
pub type planelink_release = Option<unsafe extern "C" fn(user_data: *mut c_void)>;

/// Describes work that queues whatever it likes on a CUDA or HIP stream.
#[repr(C)]
pub struct planelink_stream_callback_desc {
    pub struct_size: usize,
    pub planes: *const planelink_plane,
    pub plane_count: usize,
    /// One for each plane. By default all are pointers.
    pub views: *const planelink_view,
    pub callback: planelink_stream_callback,
    pub user_data: *mut c_void,
    pub release: planelink_release,
}
prefixed!(planelink_stream_callback_desc);

/// Describes work on the CPU.
#[repr(C)]
pub struct planelink_host_callback_desc {
    pub struct_size: usize,
    pub planes: *const planelink_plane,
    pub plane_count: usize,
    pub callback: planelink_host_callback,
    pub user_data: *mut c_void,
    pub release: planelink_release,
}
prefixed!(planelink_host_callback_desc);

/// The used rectangle of a plane in device memory, valid for the work of one frame.
#[repr(C)]
pub struct planelink_device_plane {
    pub struct_size: usize,
    pub format: planelink_format,
    pub width: u32,
    pub height: u32,
    /// The bytes from one row to the next, or 0 for an array.
    pub pitch: u32,
    /// The address of the first texel, or 0 for an array.
    pub address: u64,
    /// The bytes from one channel to the next if the plane is planar, and otherwise 0.
    pub channel_stride: u64,
    /// The `CUarray` or `hipArray_t` of the whole texture, or null for a pointer.
    pub array: *mut c_void,
    /// A surface object over the array, or 0 for a pointer.
    pub surface: u64,
    /// Where the rectangle starts in the array.
    pub origin: [u32; 2],
    /// The kernel header's `pl_plane`, to pass by value. It is valid until the callback returns.
    pub descriptor: *const c_void,
    pub descriptor_bytes: usize,
}
prefixed!(planelink_device_plane);

/// The used rectangle of a plane in host memory, valid until the callback returns.
#[repr(C)]
pub struct planelink_host_plane {
    pub struct_size: usize,
    pub format: planelink_format,
    pub width: u32,
    pub height: u32,
    /// The bytes from one row to the next.
    pub pitch: u32,
    /// The first texel. An input must not be written.
    pub data: *mut c_void,
    /// The size of all the rows, with their padding.
    pub bytes: usize,
    /// The bytes from one channel to the next if the plane is planar, and otherwise 0.
    pub channel_stride: usize,
}
prefixed!(planelink_host_plane);

/// The caller's pointer, which only the caller's own functions follow.
pub(crate) struct UserData {
    address: usize,
    release: OnceLock<unsafe extern "C" fn(*mut c_void)>,
}

impl UserData {
    pub fn new(pointer: *mut c_void) -> Self {
        Self { address: pointer.expose_provenance(), release: OnceLock::new() }
    }

    pub fn get(&self) -> *mut c_void {
        std::ptr::with_exposed_provenance_mut(self.address)
    }
}

impl Drop for UserData {
    fn drop(&mut self) {
        if let Some(release) = self.release.get() {
            // SAFETY: the caller gave this function for this data, which nothing uses any more.
            unsafe { release(self.get()) };
        }
    }
}

/// Makes work that takes over the caller's data only if it succeeds.
fn owning(
    link: Option<&planelink_link>,
    user_data: *mut c_void,
    release: planelink_release,
    make: impl FnOnce(&mut Link, Arc<UserData>) -> planelink::Result<Work>,
) -> Outcome<planelink_work> {
    let data = Arc::new(UserData::new(user_data));
    let work = make(&mut *enter(link)?, data.clone())?;
    if let Some(release) = release {
        data.release.get_or_init(|| release);
    }
    Ok(planelink_work(work))
}

fn view_of(code: planelink_view) -> Outcome<View> {
    match code {
        PLANELINK_VIEW_POINTER => Ok(View::Pointer),
        PLANELINK_VIEW_ARRAY => Ok(View::Array),
        PLANELINK_VIEW_ANY => Ok(View::Any),
        other => Err(Failure::invalid(format!("{other} is not a planelink_view"))),
    }
}

/// # Safety
/// The contract.
unsafe fn viewed_planes(desc: &planelink_stream_callback_desc) -> Outcome<Vec<(Plane, View)>> {
    let view_count = if desc.views.is_null() { 0 } else { desc.plane_count };
    // SAFETY: the contract.
    let (planes, views) =
        unsafe { (planes_of(desc.planes, desc.plane_count)?, slice(desc.views, view_count, "views")?) };
    let views = views.iter().chain(std::iter::repeat(&PLANELINK_VIEW_POINTER));
    planes.into_iter().zip(views).map(|(plane, view)| Ok((plane, view_of(*view)?))).collect()
}

/// Work on a stream. On the `semaphore` routes the callback runs within the call that submits the frame, and otherwise
/// on the link's worker thread. It must not call the link.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_link_stream_callback(
    link: Option<&planelink_link>,
    desc: *const planelink_stream_callback_desc,
    work: *mut *mut planelink_work,
) -> planelink_result {
    // SAFETY: the contract, and the caller gave the callback for this data.
    unsafe {
        create(work, "work", || {
            let desc = read(desc)?;
            let (callback, planes) = (required(desc.callback, "callback")?, viewed_planes(&desc)?);
            owning(link, desc.user_data, desc.release, |link, data| {
                link.stream_callback(&planes, move |frame| {
                    call_back(|| callback(data.get(), &planelink_stream_frame(frame)))
                })
            })
        })
    }
}

/// Work on the mapped planes, by `host+worker`, on every back end. The callback runs on the link's worker thread, and
/// must not call the link.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_link_host_callback(
    link: Option<&planelink_link>,
    desc: *const planelink_host_callback_desc,
    work: *mut *mut planelink_work,
) -> planelink_result {
    // SAFETY: the contract, and the caller gave the callback for this data.
    unsafe {
        create(work, "work", || {
            let desc = read(desc)?;
            let (callback, planes) = (required(desc.callback, "callback")?, planes_of(desc.planes, desc.plane_count)?);
            owning(link, desc.user_data, desc.release, |link, data| {
                link.host_callback(&planes, move |frame| {
                    call_back(|| callback(data.get(), &planelink_host_frame(frame)))
                })
            })
        })
    }
}

/// Which frame this is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_stream_frame_id(
    frame: Option<&planelink_stream_frame>,
    id: *mut planelink_frame_id,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe { give(id, "id", || Ok(required(frame, "frame")?.0.id().into())) }
}

/// The `CUstream` or `hipStream_t` to queue the work on. The planes are ready for whatever is queued there.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_stream_frame_stream(
    frame: Option<&planelink_stream_frame>,
    stream: *mut *mut c_void,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe { give(stream, "stream", || Ok(required(frame, "frame")?.0.stream().raw())) }
}

/// The value of this name that the frame was made with. Its `numbers` are valid until the callback returns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_stream_frame_value(
    frame: Option<&planelink_stream_frame>,
    name: *const c_char,
    found: *mut planelink_value,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe { find_value(required(frame, "frame").map(|frame| frame.0.values()), name, found) }
}

/// One of the planes that the work declared.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_stream_frame_plane(
    frame: Option<&planelink_stream_frame>,
    plane: planelink_plane,
    found: *mut planelink_device_plane,
) -> planelink_result {
    let describe = || {
        let plane = required(frame, "frame")?.0.plane(Plane::from_raw(plane))?;
        Ok(planelink_device_plane {
            struct_size: 0,
            format: plane.format() as u32,
            width: plane.width(),
            height: plane.height(),
            pitch: plane.pitch(),
            address: plane.address(),
            channel_stride: plane.channel_stride(),
            array: plane.array(),
            surface: plane.surface(),
            origin: plane.origin(),
            descriptor: plane.descriptor().as_ptr().cast(),
            descriptor_bytes: plane.descriptor().len(),
        })
    };
    // SAFETY: the contract.
    unsafe { fill(found, describe) }
}

fn host_plane(plane: HostPlane<'_>) -> planelink_host_plane {
    planelink_host_plane {
        struct_size: 0,
        format: plane.format() as u32,
        width: plane.width(),
        height: plane.height(),
        pitch: plane.pitch() as u32,
        data: plane.bytes().as_ptr().cast_mut().cast(),
        bytes: plane.bytes().len(),
        channel_stride: plane.channel_stride(),
    }
}

/// Which frame this is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_host_frame_id(
    frame: Option<&planelink_host_frame>,
    id: *mut planelink_frame_id,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe { give(id, "id", || Ok(required(frame, "frame")?.0.id().into())) }
}

/// The value of this name that the frame was made with. Its `numbers` are valid until the callback returns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_host_frame_value(
    frame: Option<&planelink_host_frame>,
    name: *const c_char,
    found: *mut planelink_value,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe { find_value(required(frame, "frame").map(|frame| frame.0.values()), name, found) }
}

/// A plane with `PLANELINK_ACCESS_READ`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_host_frame_input(
    frame: Option<&planelink_host_frame>,
    plane: planelink_plane,
    found: *mut planelink_host_plane,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe { fill(found, || Ok(host_plane(required(frame, "frame")?.0.input(Plane::from_raw(plane))?))) }
}

/// A plane with `PLANELINK_ACCESS_WRITE` or `PLANELINK_ACCESS_READ_WRITE`. Each can be taken once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_host_frame_output(
    frame: Option<&planelink_host_frame>,
    plane: planelink_plane,
    found: *mut planelink_host_plane,
) -> planelink_result {
    let describe = || {
        let mut output = required(frame, "frame")?.0.output(Plane::from_raw(plane))?;
        let described = host_plane(output.as_plane());
        Ok(planelink_host_plane { data: output.bytes_mut().as_mut_ptr().cast(), ..described })
    };
    // SAFETY: the contract.
    unsafe { fill(found, describe) }
}

/// Sets this thread's last error and returns `PLANELINK_ERROR_CALLBACK`, for a callback to return in its turn.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_callback_error(message: *const c_char) -> planelink_result {
    // SAFETY: the contract.
    call(|| Err(Failure::new(PLANELINK_ERROR_CALLBACK, unsafe { c_text(message, "message") }?.to_string_lossy())))
}
