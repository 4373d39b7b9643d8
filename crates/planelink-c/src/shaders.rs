//! Vulkan compute shaders as steps of a program.

use std::ffi::{c_char, c_void};

use planelink::{Dispatch, Plane, Shader};

use crate::{
    boundary::{create, destroy, fill, prefixed, read_each, required, slice, text},
    error::{Failure, Outcome, planelink_result},
    kernels::{argument_of, planelink_argument},
    link::{enter, planelink_link},
    plane::{planelink_plane, planes_of},
};

/// A Vulkan compute shader, as GLSL or as SPIR-V.
pub struct planelink_shader(Shader);

/// One specialization constant. It never grows.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct planelink_constant {
    pub id: u32,
    pub bits: u32,
}

/// One dispatch of a shader.
#[repr(C)]
pub struct planelink_dispatch {
    pub struct_size: usize,
    pub shader: *const planelink_shader,
    /// The planes that it reads through `planelink.glsl`, where the first is `pl_input(0)`.
    pub inputs: *const planelink_plane,
    pub input_count: usize,
    /// The planes that it writes through `planelink.glsl`, where the first is `pl_output(0)`.
    pub outputs: *const planelink_plane,
    pub output_count: usize,
    /// For what the shader itself declares: its bindings in the order of their numbers, and then its push constants.
    /// An image takes a plane, a storage block takes scratch, and a member of any other block takes a value.
    pub arguments: *const planelink_argument,
    pub argument_count: usize,
    pub constants: *const planelink_constant,
    pub constant_count: usize,
    /// Dispatches enough workgroups, frame by frame, to cover this plane's used rectangle.
    pub over: planelink_plane,
    /// The texels that one workgroup covers of it. By default each thread has one.
    pub tile: [u32; 2],
    /// In place of `over`, a fixed number of workgroups. Each is 1 by default.
    pub groups: [u32; 3],
    /// If not 0, asks for subgroups of this many threads.
    pub subgroup_size: u32,
}
prefixed!(planelink_dispatch);

/// Some of what a link's shaders can do. A shader that asks for more is refused when its work is made.
#[repr(C)]
pub struct planelink_shader_support {
    pub struct_size: usize,
    /// The most bytes of scratch in one storage block.
    pub storage_bytes: u64,
    /// Whether `shaderFloat16` and `storageBuffer16BitAccess` are enabled.
    pub has_halves: u32,
    /// Whether `cooperativeMatrix` is enabled.
    pub has_matrices: u32,
    pub subgroup_size: u32,
    pub workgroup_threads: u32,
    pub shared_bytes: u32,
    pub push_bytes: u32,
}
prefixed!(planelink_shader_support);

/// # Safety
/// The contract.
pub(crate) unsafe fn dispatch_of(theirs: planelink_dispatch) -> Outcome<Dispatch> {
    // SAFETY: the contract.
    unsafe {
        let mut dispatch = Dispatch::new(&required(theirs.shader.as_ref(), "shader")?.0);
        dispatch = match (theirs.over, theirs.groups) {
            (0, groups) => dispatch.groups(groups.map(|groups| groups.max(1))),
            (plane, [0, 0, 0]) => dispatch.over(Plane::from_raw(plane)),
            _ => return Err(Failure::invalid("a dispatch has `over` or `groups`, not both")),
        };
        if theirs.tile != [0; 2] {
            dispatch = dispatch.tile(theirs.tile);
        }
        if theirs.subgroup_size != 0 {
            dispatch = dispatch.subgroup_size(theirs.subgroup_size);
        }
        dispatch = planes_of(theirs.inputs, theirs.input_count)?.into_iter().fold(dispatch, Dispatch::input);
        dispatch = planes_of(theirs.outputs, theirs.output_count)?.into_iter().fold(dispatch, Dispatch::output);
        let constants = slice(theirs.constants, theirs.constant_count, "constants")?;
        dispatch = constants.iter().fold(dispatch, |dispatch, constant| dispatch.constant(constant.id, constant.bits));
        read_each(theirs.arguments, theirs.argument_count)
            .try_fold(dispatch, |dispatch, argument| Ok(dispatch.argument(argument_of(argument?)?)))
    }
}

/// GLSL, which is compiled when it becomes part of some work. It can include `planelink.glsl` and, if `name` is its
/// file's path, what lies beside that.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_shader_create_glsl(
    name: *const c_char,
    source: *const c_char,
    shader: *mut *mut planelink_shader,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe {
        create(shader, "shader", || Ok(planelink_shader(Shader::glsl(text(name, "name")?, text(source, "source")?)?)))
    }
}

/// A copy of valid SPIR-V, of version 1.5 or earlier. Errors give `name`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_shader_create_spirv(
    name: *const c_char,
    code: *const c_void,
    bytes: usize,
    shader: *mut *mut planelink_shader,
) -> planelink_result {
    // SAFETY: the contract.
    unsafe {
        create(shader, "shader", || {
            Ok(planelink_shader(Shader::spirv(text(name, "name")?, slice(code.cast(), bytes, "code")?)?))
        })
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn planelink_shader_destroy(shader: Option<Box<planelink_shader>>) {
    destroy(shader);
}

/// What shaders can do on this link. An error says why it runs none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn planelink_link_shader_support(
    link: Option<&planelink_link>,
    support: *mut planelink_shader_support,
) -> planelink_result {
    use planelink::ShaderFeatures as Features;
    let describe = || {
        let link = enter(link)?;
        let support = link.shader_support()?;
        Ok(planelink_shader_support {
            struct_size: 0,
            storage_bytes: support.storage_bytes,
            has_halves: support.features.contains(Features::FLOAT16 | Features::STORAGE16).into(),
            has_matrices: support.features.contains(Features::MATRICES).into(),
            subgroup_size: support.subgroup_size,
            workgroup_threads: support.workgroup_threads,
            shared_bytes: support.shared_bytes,
            push_bytes: support.push_bytes,
        })
    };
    // SAFETY: the contract.
    unsafe { fill(support, describe) }
}
