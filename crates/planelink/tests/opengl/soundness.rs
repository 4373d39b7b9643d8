//! Safe calls of `planelink-opengl` that would overrun memory if they trusted an object's name.

use std::num::NonZero;

use glow::{self as gl, HasContext, PixelUnpackData};
use planelink_opengl::{Context, Kind, Layout, Number, Object, Packer, Result};

use crate::context::{self, function};

fn borrow_current() -> Context {
    // SAFETY: EGL stays loaded.
    unsafe { Context::current(&mut function) }.unwrap()
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, words: &str) {
    let text = result.err().expect("it is refused").to_string();
    assert!(text.contains(words), "{text}");
}

#[test]
fn objects_of_another_context_are_refused() {
    let make = |context: &Context, side: u32| {
        let texel = Kind::Unorm8.times(4);
        let bytes = (side * side * 4) as usize;
        context
            .with(|scope| {
                Ok((scope.new_texture(texel, [side; 2])?, scope.new_buffer(bytes, true)?, Packer::new(scope)?))
            })
            .unwrap()
    };
    let _first = context::Context::new(None);
    let (small, small_buffer, mut first_packer) = make(&borrow_current(), 1);
    let _second = context::Context::new(None);
    let second = borrow_current();
    let (large, large_buffer, mut packer) = make(&second, 256);

    let layout = Layout { number: Number::U8, channels: 4, planar: false, flipped: false };
    let corner = (large.image(), [0, 0, 1, 1]);
    let calls = second.with(|scope| {
        let foreign = "another OpenGL context";
        assert_refused(scope.download(&small), foreign);
        assert_refused(scope.upload(&small, &[0; 4]), foreign);
        assert_refused(scope.read_buffer(&small_buffer, &mut [0; 4]), foreign);
        assert_refused(scope.write_buffer(&small_buffer, &[0; 4]), foreign);
        assert_refused(packer.pack(scope, corner, (&small_buffer, layout)), foreign);
        assert_refused(first_packer.pack(scope, corner, (&large_buffer, layout)), foreign);
        assert_refused(first_packer.unpack(scope, (&large_buffer, layout), corner, false), foreign);
        packer.pack(scope, corner, (&large_buffer, layout))?;
        scope.download(&large)
    });
    assert_eq!(calls.unwrap().len(), 256 * 256 * 4);
}

/// It runs on a thread named for OpenGL ES, which lets a program choose a texture's name.
#[test]
fn a_texture_whose_name_has_gone_to_a_larger_one_is_refused() {
    let test = || {
        let application = context::Context::new(None);
        let (context, gl) = (borrow_current(), &application.gl);
        let texture = context.with(|scope| scope.new_texture(Kind::Uint8.times(4), [1, 1])).unwrap();
        let Object::Texture { name, .. } = texture.image().object() else { panic!("it is a texture") };
        let name = gl::NativeTexture(NonZero::new(name).unwrap());
        // SAFETY: the context is current.
        unsafe {
            gl.delete_texture(name);
            gl.bind_texture(gl::TEXTURE_2D, Some(name));
            let none = PixelUnpackData::Slice(None);
            gl.tex_image_2d(gl::TEXTURE_2D, 0, gl::RGBA8 as i32, 256, 256, 0, gl::RGBA, gl::UNSIGNED_BYTE, none);
        }
        assert_refused(context.with(|scope| scope.download(&texture)), "its name given to another");
        assert_refused(context.with(|scope| scope.upload(&texture, &[0; 4])), "its name given to another");
    };
    std::thread::Builder::new().name("es".into()).spawn(test).unwrap().join().unwrap();
}
