//! The kinds of image that only OpenGL has.

use std::time::Duration;

use glow::{self as gl, HasContext, PixelUnpackData};
use planelink::{
    ErrorKind, Format, PlaneDesc, Result, Route,
    opengl::{self, Attachment},
    publish::{Consumer, ConsumerOptions, Mode},
};

use crate::{
    context::WINDOW,
    data::{any_texels, assert_close, assert_same, converted, noise, plain_texels},
    machine::{Job, Machine},
};

const COLOUR: Format = Format::Rgba8Unorm;
const TEXELS: usize = (WINDOW[0] * WINDOW[1]) as usize;

/// Copies the values of one image to another, on the fastest route.
pub fn copy(machine: &Machine, from: &opengl::Texture, to: &opengl::Texture) -> Result<()> {
    let mut link = machine.link(None);
    let input = link.plane(PlaneDesc::input("in", from.format(), from.width(), from.height()))?;
    let output = link.plane(PlaneDesc::output("out", to.format(), to.width(), to.height()))?;
    let work = machine.work(&mut link, Job::CopyValues, input, output);
    let frame = link.submit(&work, &[input.bind(from), output.bind(to)])?;
    link.wait(frame).map(drop)
}

fn fill(machine: &Machine, to: &opengl::Texture, contents: &[u8]) -> Result<()> {
    copy(machine, &machine.texture(Route::HOST_WORKER, to.format(), WINDOW, contents), to)
}

fn seen(machine: &Machine, from: &opengl::Texture, format: Format) -> Vec<u8> {
    let to = machine.gpu.texture(format, from.width(), from.height()).unwrap();
    copy(machine, from, &to).unwrap();
    machine.read(&to)
}

/// Makes and binds a framebuffer with a renderbuffer at each point. Returns its name and theirs.
pub fn framebuffer<const N: usize>(machine: &Machine, samples: i32, parts: [(u32, u32); N]) -> (u32, [u32; N]) {
    let (gl, [width, height]) = (&machine.gpu.context.gl, WINDOW.map(|side| side as i32));
    // SAFETY: the context is current.
    unsafe {
        let framebuffer = gl.create_framebuffer().unwrap();
        gl.bind_framebuffer(gl::FRAMEBUFFER, Some(framebuffer));
        let names = parts.map(|(point, internal)| {
            let part = gl.create_renderbuffer().unwrap();
            gl.bind_renderbuffer(gl::RENDERBUFFER, Some(part));
            gl.renderbuffer_storage_multisample(gl::RENDERBUFFER, samples, internal, width, height);
            gl.framebuffer_renderbuffer(gl::FRAMEBUFFER, point, gl::RENDERBUFFER, Some(part));
            part.0.get()
        });
        (framebuffer.0.get(), names)
    }
}

fn bind(machine: &Machine, name: u32) {
    // SAFETY: the context is current.
    unsafe {
        machine.gpu.context.gl.bind_framebuffer(gl::FRAMEBUFFER, name.try_into().ok().map(gl::NativeFramebuffer))
    };
}

fn clear(machine: &Machine, name: u32, colour: [u8; 4], depth: f32) {
    bind(machine, name);
    // SAFETY: the context is current.
    unsafe {
        let (gl, [red, green, blue, alpha]) = (&machine.gpu.context.gl, colour.map(|byte| f32::from(byte) / 255.0));
        gl.clear_color(red, green, blue, alpha);
        gl.clear(gl::COLOR_BUFFER_BIT);
        gl.clear_buffer_depth_stencil(gl::DEPTH_STENCIL, 0, depth, 0x5a);
    }
}

fn assert_depth(machine: &Machine, image: &opengl::Texture, depth: f32) {
    let (got, wanted) = (seen(machine, image, Format::R32Float), depth.to_ne_bytes().repeat(TEXELS));
    assert_close(Format::R32Float, &got, &wanted, 2e-5, image);
}

pub fn renderbuffers_and_framebuffers_are_planes(machine: &Machine) {
    let device = machine.gpu.device();
    let parts = [(gl::COLOR_ATTACHMENT0, gl::RGBA8), (gl::DEPTH_ATTACHMENT, gl::DEPTH_COMPONENT24)];
    let (name, [renderbuffer, _]) = framebuffer(machine, 0, parts);
    let attachments = [Attachment::Colour(0), Attachment::Depth];
    let [colour, depth] = attachments.map(|part| device.wrap_framebuffer(name, part).unwrap());
    let window = attachments.map(|part| device.wrap_default_framebuffer(part, WINDOW[0], WINDOW[1]).unwrap());
    let by_name = [device.wrap_renderbuffer(renderbuffer).unwrap(), depth.clone()];
    for (seed, (name, [colour, depth])) in (1..).zip([(name, [colour, depth]), (name, by_name), (0, window)]) {
        clear(machine, name, [seed, 20, 30, 40], 0.25 * f32::from(seed));
        assert_eq!(seen(machine, &colour, COLOUR), [seed, 20, 30, 40].repeat(TEXELS));
        assert_depth(machine, &depth, 0.25 * f32::from(seed));
        let contents = any_texels(COLOUR, WINDOW, seed.into());
        fill(machine, &colour, &contents).unwrap();
        bind(machine, name);
        assert_same(COLOUR, &machine.gpu.pixels(WINDOW, gl::RGBA, gl::UNSIGNED_BYTE, 4), &contents, seed);
    }
    for (wrapped, words) in [
        (device.wrap_framebuffer(name, Attachment::Colour(1)), "has no colour attachment 1"),
        (device.wrap_framebuffer(0, Attachment::Depth), "wrap it as the default one"),
        (device.wrap_framebuffer(999, Attachment::Depth), "999 is not the name of a framebuffer"),
        (device.wrap_renderbuffer(999), "999 is not the name of a renderbuffer"),
        (device.wrap_texture(9999, 0, 0), "9999 is not the name of a texture"),
        (device.wrap_texture(machine.gpu.plain(gl::R8, WINDOW).0.get(), 1, 0), "has no level 1"),
    ] {
        let error = wrapped.unwrap_err();
        assert!(error.kind() == ErrorKind::Invalid && error.to_string().contains(words), "{error}");
    }
}

pub fn samples_are_resolved(machine: &Machine) {
    let device = machine.gpu.device();
    for (internal, alpha) in [(gl::RGBA8, 40), (gl::RGB8, 255)] {
        let parts = [(gl::COLOR_ATTACHMENT0, internal), (gl::DEPTH_STENCIL_ATTACHMENT, gl::DEPTH32F_STENCIL8)];
        let (name, _) = framebuffer(machine, 4, parts);
        clear(machine, name, [10, 20, 30, 40], 0.75);
        let colour = device.wrap_framebuffer(name, Attachment::Colour(0)).unwrap();
        assert_eq!(seen(machine, &colour, COLOUR), [10, 20, 30, alpha].repeat(TEXELS));
        assert_depth(machine, &device.wrap_framebuffer(name, Attachment::Depth).unwrap(), 0.75);

        let contents = [1, 2, 3, 255, 90, 80, 70, 255].repeat(TEXELS / 2);
        match fill(machine, &colour, &contents) {
            Err(error) if machine.gpu.context.is_es => assert!(error.to_string().contains("into a multisampled")),
            other => assert_eq!(other.map(|()| seen(machine, &colour, COLOUR)).unwrap(), contents),
        }
    }
}

pub fn depth_is_written_and_stencil_is_left_alone(machine: &Machine) {
    let (name, _) = framebuffer(machine, 0, [(gl::DEPTH_STENCIL_ATTACHMENT, gl::DEPTH24_STENCIL8)]);
    clear(machine, name, [0; 4], 1.0);
    let depth = plain_texels(Format::D24UnormS8, WINDOW, 3);
    fill(machine, &machine.gpu.device().wrap_framebuffer(name, Attachment::Depth).unwrap(), &depth).unwrap();
    bind(machine, name);
    let both = machine.gpu.pixels(WINDOW, gl::DEPTH_STENCIL, gl::UNSIGNED_INT_24_8, 4);
    assert!(both.chunks(4).all(|texel| texel[0] == 0x5a));
    let got = Vec::from_iter(both.chunks(4).flat_map(|texel| [texel[1], texel[2], texel[3], 0]));
    assert_close(Format::D24UnormS8, &got, &depth, 1.3e-7, "depth");
}

/// As `glTexImage2D` leaves them: with no size in their format, and without the levels that their filter asks for.
pub fn three_channels_and_mutable_textures_are_taken(machine: &Machine) {
    let (gl, [width, height]) = (&machine.gpu.context.gl, WINDOW.map(|side| side as i32));
    for (internal, format, channels) in [(gl::RGB, gl::RGB, 3), (gl::RGB8, gl::RGB, 3), (gl::RGBA, gl::RGBA, 4)] {
        let contents = noise(TEXELS * channels, internal);
        // SAFETY: every texel is there.
        let name = unsafe {
            let (texture, texels) = (gl.create_texture().unwrap(), PixelUnpackData::Slice(Some(&contents)));
            gl.bind_texture(gl::TEXTURE_2D, Some(texture));
            gl.tex_image_2d(gl::TEXTURE_2D, 0, internal as i32, width, height, 0, format, gl::UNSIGNED_BYTE, texels);
            texture.0.get()
        };
        let texture = machine.gpu.device().wrap_texture(name, 0, 0).unwrap();
        let padded = contents.chunks(channels).flat_map(|texel| texel.iter().copied().chain([255]).take(4));
        let wanted = Vec::from_iter(padded);
        assert_eq!((texture.format(), seen(machine, &texture, COLOUR)), (COLOUR, wanted.clone()));
        let other = Vec::from_iter(wanted.chunks(4).rev().flatten().copied());
        fill(machine, &texture, &other).unwrap();
        let wide = seen(machine, &texture, Format::Rgba32Float);
        assert_eq!(converted(&wide, Format::Rgba32Float, COLOUR), other);
    }
}

pub fn another_process_serves_the_frames(machine: &Machine) {
    let (mut link, patience) = (machine.link(Route::HOST_WORKER), Duration::from_secs(60));
    let plane = link.plane(PlaneDesc::in_out("both", COLOUR, WINDOW[0], WINDOW[1])).unwrap();
    let name = format!("opengl-{}-{:?}", std::process::id(), std::thread::current().id()).replace(['(', ')'], "");
    let work = link.publish(&name, &[plane], Mode::EveryFrame).unwrap();
    let consumer = std::thread::spawn(move || {
        let mut consumer = Consumer::connect(&name, ConsumerOptions::new().timeout(Some(patience))).unwrap();
        while let Some(mut frame) = consumer.next_frame().unwrap() {
            let plane = frame.plane("both").unwrap();
            // SAFETY: the plane is in host memory, its rows have no padding, and the frame is held.
            let bytes = unsafe { std::slice::from_raw_parts_mut(plane.address() as *mut u8, TEXELS * 4) };
            bytes.iter_mut().for_each(|byte| *byte = byte.wrapping_add(1));
            frame.release().unwrap();
        }
    });
    link.wait_for_consumer(&work, patience).unwrap();
    let contents = any_texels(COLOUR, WINDOW, 1);
    let texture = machine.texture(Route::HOST_WORKER, COLOUR, WINDOW, &contents);
    (0..5).for_each(|_| _ = link.submit(&work, &[plane.bind(&texture)]).unwrap());
    assert_eq!(machine.read(&texture), Vec::from_iter(contents.iter().map(|byte| byte.wrapping_add(5))));
    drop((work, link));
    consumer.join().unwrap();
}
