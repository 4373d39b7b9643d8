//! What a call does to the application's context, and which calls are refused.

use glow::{self as gl, HasContext, PixelUnpackData};
use planelink::{ErrorKind, Format, PlaneDesc, Result, Route, opengl::Attachment};

use crate::{
    context::{Context, WINDOW, asked_for},
    data::any_texels,
    images::{copy, framebuffer},
    machine::{Job, Kind, Machine},
};

const COLOUR: Format = Format::Rgba8Unorm;
const PIXEL_STORE: [(u32, i32); 8] = [
    (gl::PACK_ALIGNMENT, 8),
    (gl::PACK_ROW_LENGTH, 100),
    (gl::PACK_SKIP_ROWS, 2),
    (gl::PACK_SKIP_PIXELS, 3),
    (gl::UNPACK_ALIGNMENT, 8),
    (gl::UNPACK_ROW_LENGTH, 90),
    (gl::UNPACK_SKIP_ROWS, 1),
    (gl::UNPACK_SKIP_PIXELS, 4),
];
const BINDINGS: [u32; 9] = [
    gl::ACTIVE_TEXTURE,
    gl::TEXTURE_BINDING_2D,
    gl::READ_FRAMEBUFFER_BINDING,
    gl::DRAW_FRAMEBUFFER_BINDING,
    gl::RENDERBUFFER_BINDING,
    gl::PIXEL_PACK_BUFFER_BINDING,
    gl::PIXEL_UNPACK_BUFFER_BINDING,
    gl::SCISSOR_TEST,
    gl::RASTERIZER_DISCARD,
];

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T>, words: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == ErrorKind::Invalid && error.to_string().contains(words), "{error:?}");
}

pub fn the_state_is_left_as_it_was(machine: &Machine) {
    let (gl, contents) = (&machine.gpu.context.gl, any_texels(COLOUR, WINDOW, 1));
    let [source, target] =
        [&contents, &vec![0; contents.len()]].map(|bytes| machine.texture(Route::HOST_WORKER, COLOUR, WINDOW, bytes));
    let (name, _) = framebuffer(machine, 0, [(gl::COLOR_ATTACHMENT0, gl::RGBA4)]);
    let (other, _) = framebuffer(machine, 0, [(gl::COLOR_ATTACHMENT0, gl::RGBA8)]);
    let buffers = [gl::PIXEL_PACK_BUFFER, gl::PIXEL_UNPACK_BUFFER];
    // SAFETY: the context is current.
    unsafe {
        let state = || {
            let asked = BINDINGS.into_iter().chain(PIXEL_STORE.map(|pair| pair.0));
            let (mut state, active) = (Vec::from_iter(asked.map(|what| gl.get_parameter_i32(what))), gl::TEXTURE3);
            gl.active_texture(gl::TEXTURE0);
            state.push(gl.get_parameter_i32(gl::TEXTURE_BINDING_2D));
            gl.active_texture(active);
            state
        };
        machine.gpu.plain(gl::R8, WINDOW);
        gl.active_texture(gl::TEXTURE3);
        machine.gpu.plain(gl::R8, WINDOW);
        buffers.into_iter().for_each(|target| gl.bind_buffer(target, gl.create_buffer().ok()));
        PIXEL_STORE.into_iter().for_each(|(what, value)| gl.pixel_store_i32(what, value));
        gl.scissor(1, 1, 1, 1);
        [gl::SCISSOR_TEST, gl::RASTERIZER_DISCARD].into_iter().for_each(|test| gl.enable(test));
        gl.color_mask(false, false, false, false);
        let before = state();
        gl.line_width(-1.0);

        let device = machine.gpu.device();
        let [few_bits, between] =
            [name, other].map(|name| device.wrap_framebuffer(name, Attachment::Colour(0)).unwrap());
        for (from, to) in [(&*source, &few_bits), (&*source, &between), (&between, &*target)] {
            copy(machine, from, to).unwrap();
        }
        device.wrap_texture(9999, 0, 0).unwrap_err();
        assert_eq!([gl.get_error(), gl.get_error()], [gl::INVALID_VALUE, 0]);
        assert_eq!(state(), before);

        buffers.into_iter().for_each(|target| gl.bind_buffer(target, None));
        PIXEL_STORE.into_iter().for_each(|(what, value)| gl.pixel_store_i32(what, (value == 8).into()));
    }
    assert_eq!(machine.read(&target), contents);
}

pub fn another_context_is_refused(machine: &Machine) {
    let mut link = machine.link(None);
    let plane = link.plane(PlaneDesc::in_out("both", Format::R32Uint, 4, 4)).unwrap();
    let work = machine.work(&mut link, Job::Stir, plane, plane);
    let (device, texture) =
        (machine.gpu.device(), machine.texture(Route::HOST_WORKER, Format::R32Uint, [4, 4], &[0; 64]));
    let mut refuse = || {
        assert_refused(link.submit(&work, &[plane.bind(&texture)]), "is not current");
        assert_refused(device.wrap_texture(texture.name(), 0, 0), "is not current");
        assert_refused(device.link(machine.options.clone()), "is not current");
    };
    for sharing in [None, Some(&machine.gpu.context)] {
        let other = Context::new(sharing);
        // SAFETY: the context is current.
        unsafe {
            (0..8).for_each(|_| other.gl.bind_vertex_array(other.gl.create_vertex_array().ok()));
            refuse();
            assert_eq!(other.gl.get_error(), 0);
        }
    }
    refuse();
    // SAFETY: EGL stays loaded.
    assert_refused(unsafe { planelink::opengl::Device::new(crate::context::function) }, "no OpenGL context is current");
    machine.gpu.context.make_current();
    let frame = link.submit(&work, &[plane.bind(&texture)]).unwrap();
    assert_eq!(link.wait(frame).map(|_| frame.number()).unwrap(), 0);
}

pub fn an_image_that_has_changed_is_refused(machine: &Machine) {
    let (gl, device) = (&machine.gpu.context.gl, machine.gpu.device());
    let target = machine.gpu.texture(COLOUR, 4, 4).unwrap();
    // SAFETY: the context is current.
    unsafe {
        let (texture, none) = (gl.create_texture().unwrap(), || PixelUnpackData::Slice(None));
        let allocate = |side| {
            gl.bind_texture(gl::TEXTURE_2D, Some(texture));
            gl.tex_image_2d(gl::TEXTURE_2D, 0, gl::RGBA8 as i32, side, side, 0, gl::RGBA, gl::UNSIGNED_BYTE, none());
        };
        allocate(4);
        let [source, again] = [(); 2].map(|()| device.wrap_texture(texture.0.get(), 0, 0).unwrap());
        assert_refused(copy(machine, &source, &again), "the same resource");
        allocate(5);
        assert_refused(copy(machine, &source, &target), "plane \"in\": its image has another size");
        gl.delete_texture(texture);
        assert_refused(copy(machine, &target, &source), "is not the name of a texture");
    }
}

pub fn a_fallback_is_explained(machine: &Machine) {
    for format in machine.formats() {
        let mut link = machine.link(None);
        let plane = link.plane(PlaneDesc::in_out("both", format, 4, 4)).unwrap();
        let (work, texture) =
            (link.host_callback(&[plane], |_| Ok(())).unwrap(), machine.gpu.texture(format, 4, 4).unwrap());
        let text = link.explain(&work, &[plane.bind(&texture)]).unwrap().to_string();
        let told = ["\"both\" goes to and from OpenGL through the CPU", "submit waits for the frame"];
        assert_eq!(
            told.map(|words| text.contains(words)),
            [asked_for("unshared"), machine.kind != Kind::Nvidia],
            "{format:?}: {text}"
        );
    }
}
