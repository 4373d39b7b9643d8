//! Work that is a chain of kernel launches.

use std::{
    ffi::{CString, c_char, c_void},
    sync::LazyLock,
};

use planelink::{Argument, Filter, KERNEL_HEADER, Launch, Module, Plane, Scratch, Variable, Work};

use crate::{
    boundary::{create, destroy, prefixed, read_each, required, slice, text},
    error::{Failure, Outcome, call, planelink_result, to_c},
    link::{enter, planelink_link},
    plane::planelink_plane,
};

/// What a link runs on a frame.
pub struct planelink_work(pub(crate) Work);

/// Compiled kernels: PTX, a cubin, a fatbin, or an AMD code object or bundle.
pub struct planelink_module(Module);

/// Memory that only kernels and shaders see. It keeps its contents, and belongs to the first link whose work uses it.
pub struct planelink_scratch(pub(crate) Scratch);

/// A plain argument that can change between frames. Each frame takes the value that it has when the frame begins.
pub struct planelink_variable(Variable<[u8]>);

/// A `PLANELINK_ARGUMENT_`: what a kernel or a shader is passed.
pub type planelink_argument_kind = u32;

/// The `plane` as the kernel header's `pl_plane`, which suits every route.
pub const PLANELINK_ARGUMENT_PLANE: planelink_argument_kind = 1;
/// A copy of `value`, the same in every frame.
pub const PLANELINK_ARGUMENT_VALUE: planelink_argument_kind = 2;
/// The value that `variable` has when the frame begins.
pub const PLANELINK_ARGUMENT_VARIABLE: planelink_argument_kind = 3;
/// The address of `scratch`, plus `scratch_offset`.
pub const PLANELINK_ARGUMENT_SCRATCH: planelink_argument_kind = 4;
/// The address of the first used texel of `plane`. It rules out `image` memory for that plane.
pub const PLANELINK_ARGUMENT_POINTER: planelink_argument_kind = 5;
/// The bytes from one row of `plane` to the next, as a `uint32_t`.
pub const PLANELINK_ARGUMENT_PITCH: planelink_argument_kind = 6;
/// The used width of `plane`, as a `uint32_t`.
pub const PLANELINK_ARGUMENT_WIDTH: planelink_argument_kind = 7;
/// The used height of `plane`, as a `uint32_t`.
pub const PLANELINK_ARGUMENT_HEIGHT: planelink_argument_kind = 8;
/// A surface object over the whole mip level of `plane`. It needs `image` memory.
pub const PLANELINK_ARGUMENT_SURFACE: planelink_argument_kind = 9;
/// An unfiltered texture object over the same, clamped, with coordinates in texels. It needs `image` memory.
pub const PLANELINK_ARGUMENT_TEXTURE_NEAREST: planelink_argument_kind = 10;
/// The same with bilinear filtering.
pub const PLANELINK_ARGUMENT_TEXTURE_LINEAR: planelink_argument_kind = 11;
/// The numbers of the frame's value `name`, which has been set before the work is made.
pub const PLANELINK_ARGUMENT_FRAME_VALUE: planelink_argument_kind = 12;
/// The kernel header's `pl_frame`: the frame's number, and all of its values by name.
pub const PLANELINK_ARGUMENT_FRAME: planelink_argument_kind = 13;

/// An argument of a kernel or a shader. Several in a row can fill one struct parameter.
#[repr(C)]
pub struct planelink_argument {
    pub struct_size: usize,
    /// It says which of the fields below count.
    pub kind: planelink_argument_kind,
    /// By default the largest power of two, up to 8, that divides `value_bytes`.
    pub value_alignment: u32,
    pub plane: planelink_plane,
    pub value: *const c_void,
    pub value_bytes: usize,
    pub variable: *const planelink_variable,
    pub scratch: *const planelink_scratch,
    pub scratch_offset: u64,
    pub name: *const c_char,
}
prefixed!(planelink_argument);

/// One kernel launch.
#[repr(C)]
pub struct planelink_launch {
    pub struct_size: usize,
    pub module: *const planelink_module,
    pub entry: *const c_char,
    pub arguments: *const planelink_argument,
    pub argument_count: usize,
    /// Launches enough blocks, frame by frame, for one thread to each texel of this plane's used rectangle.
    pub over: planelink_plane,
    /// In place of `over`, a fixed number of blocks. Each is 1 by default.
    pub grid: [u32; 3],
    /// The threads of a block. By default 32 by 8; if any is set, the others are 1 by default.
    pub block: [u32; 3],
    /// The dynamic shared memory of a block.
    pub shared_bytes: usize,
    /// The blocks of a cluster, for a kernel that does not have them compiled in. If any is set, the others are 1.
    pub cluster: [u32; 3],
    /// If not 0, all blocks run at once. They do anyway if the module shows a barrier across the grid.
    pub cooperative: u32,
}
prefixed!(planelink_launch);

fn alignment_of(value: &[u8], alignment: u32) -> Outcome<u32> {
    match alignment {
        _ if value.is_empty() => Err(Failure::invalid("a value has at least one byte")),
        0 => Ok(1 << value.len().trailing_zeros().min(3)),
        ..=256 if alignment.is_power_of_two() => Ok(alignment),
        _ => Err(Failure::invalid(format!("an alignment is a power of two up to 256, not {alignment}"))),
    }
}

/// # Safety
/// The contract.
pub(crate) unsafe fn argument_of(theirs: planelink_argument) -> Outcome<Argument> {
    let plane = Plane::from_raw(theirs.plane);
    // SAFETY: the contract.
    Ok(unsafe {
        match theirs.kind {
            PLANELINK_ARGUMENT_PLANE => plane.into(),
            PLANELINK_ARGUMENT_VALUE => {
                let value = slice(theirs.value.cast(), theirs.value_bytes, "value")?;
                Argument::bytes(value, alignment_of(value, theirs.value_alignment)?)
            }
            PLANELINK_ARGUMENT_VARIABLE => (&required(theirs.variable.as_ref(), "variable")?.0).into(),
            PLANELINK_ARGUMENT_SCRATCH => {
                required(theirs.scratch.as_ref(), "scratch")?.0.range(theirs.scratch_offset..).into()
            }
            PLANELINK_ARGUMENT_POINTER => plane.pointer(),
            PLANELINK_ARGUMENT_PITCH => plane.pitch(),
            PLANELINK_ARGUMENT_WIDTH => plane.width(),
            PLANELINK_ARGUMENT_HEIGHT => plane.height(),
            PLANELINK_ARGUMENT_SURFACE => plane.surface(),
            PLANELINK_ARGUMENT_TEXTURE_NEAREST => plane.texture(Filter::Nearest),
            PLANELINK_ARGUMENT_TEXTURE_LINEAR => plane.texture(Filter::Linear),
            PLANELINK_ARGUMENT_FRAME_VALUE => Argument::frame_value(text(theirs.name, "name")?),
            PLANELINK_ARGUMENT_FRAME => Argument::frame(),
            other => return Err(Failure::invalid(format!("{other} is not a planelink_argument_kind"))),
        }
    })
}

/// # Safety
/// The contract.
pub(crate) unsafe fn launch_of(theirs: planelink_launch) -> Outcome<Launch> {
    // SAFETY: the contract.
    let (module, entry) = unsafe { (required(theirs.module.as_ref(), "module")?, text(theirs.entry, "entry")?) };
    let shared_bytes = theirs.shared_bytes.try_into().map_err(|_| Failure::invalid("`shared_bytes` is too large"))?;
    let mut launch = Launch::new(&module.0, entry).shared_bytes(shared_bytes);
    launch = match (theirs.over, theirs.grid) {
        (0, grid) => launch.grid(grid.map(|blocks| blocks.max(1))),
        (plane, [0, 0, 0]) => launch.over(Plane::from_raw(plane)),
        _ => return Err(Failure::invalid("a launch has `over` or `grid`, not both")),
    };
    if theirs.block != [0; 3] {
        launch = launch.block(theirs.block.map(|threads| threads.max(1)));
    }
    if theirs.cluster != [0; 3] {
        launch = launch.cluster(theirs.cluster.map(|blocks| blocks.max(1)));
    }
    if theirs.cooperative != 0 {
        launch = launch.cooperative(true);
    }
    // SAFETY: the contract.
    unsafe {
        read_each(theirs.arguments, theirs.argument_count)
            .try_fold(launch, |launch, argument| Ok(launch.argument(argument_of(argument?)?)))
    }
}

/// The text of `planelink_kernel.h`, for a caller who runs a compiler of their own.
#[unsafe(no_mangle)]
pub extern "C" fn planelink_kernel_header() -> *const c_char {
    static TEXT: LazyLock<CString> = LazyLock::new(|| to_c(KERNEL_HEADER));
    TEXT.as_ptr()
}

/// Recognises and copies a module. No driver sees it until it is part of some work.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_module_create(
    code: *const c_void,
    bytes: usize,
    module: *mut *mut planelink_module,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe { create(module, "module", || Ok(planelink_module(Module::new(slice(code.cast::<u8>(), bytes, "code")?)?))) }
}

/// Compiles CUDA or HIP source with NVRTC, hipRTC, or for the CPU back end the system's C++ compiler. It can
/// include `planelink_kernel.h`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_link_compile(
    link: Option<&planelink_link>,
    name: *const c_char,
    source: *const c_char,
    module: *mut *mut planelink_module,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe {
        create(module, "module", || {
            Ok(planelink_module(enter(link)?.compile(text(name, "name")?, text(source, "source")?)?))
        })
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn planelink_module_destroy(module: Option<Box<planelink_module>>) {
    destroy(module);
}

/// Scratch memory that starts as a copy of `contents`, or as zeros if that is null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_scratch_create(
    contents: *const c_void,
    bytes: usize,
    scratch: *mut *mut planelink_scratch,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe {
        create(scratch, "scratch", || match contents.is_null() {
            true => Ok(planelink_scratch(Scratch::zeroed(bytes as u64))),
            false => Ok(planelink_scratch(Scratch::with_contents(slice(contents.cast(), bytes, "contents")?))),
        })
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn planelink_scratch_destroy(scratch: Option<Box<planelink_scratch>>) {
    destroy(scratch);
}

/// A variable that starts as `value`. `alignment` is as in a `planelink_argument`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_variable_create(
    value: *const c_void,
    bytes: usize,
    alignment: u32,
    variable: *mut *mut planelink_variable,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe {
        create(variable, "variable", || {
            let value = slice(value.cast(), bytes, "value")?;
            Ok(planelink_variable(Variable::from_bytes(value, alignment_of(value, alignment)?)))
        })
    }
}

/// Sets the value for the frames to come. Its size cannot change.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_variable_set(
    variable: Option<&planelink_variable>,
    value: *const c_void,
    bytes: usize,
) -> planelink_result {
    // SAFETY: the contract.
    call(|| Ok(required(variable, "variable")?.0.set_bytes(unsafe { slice(value.cast(), bytes, "value") }?)?))
}

#[unsafe(no_mangle)]
pub extern "C" fn planelink_variable_destroy(variable: Option<Box<planelink_variable>>) {
    destroy(variable);
}

/// Work that runs `launches` one after another. It can take every route.
///
/// For every size and rectangle that is bound, each kernel must end, touch only the memory that its arguments give
/// it, and not write a plane that is only read.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_link_kernels(
    link: Option<&planelink_link>,
    launches: *const planelink_launch,
    launch_count: usize,
    work: *mut *mut planelink_work,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe {
        create(work, "work", || {
            let launches: Outcome<Vec<_>> = read_each(launches, launch_count).map(|one| launch_of(one?)).collect();
            Ok(planelink_work(enter(link)?.kernels(launches?)?))
        })
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn planelink_work_destroy(work: Option<Box<planelink_work>>) {
    destroy(work);
}
