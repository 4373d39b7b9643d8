//! The suite as an OpenGL application. It has the shape of the Vulkan one, whose usage and layouts mean nothing here.

use std::{
    cell::RefCell,
    collections::HashMap,
    ffi::{CStr, c_void},
    num::NonZero,
    ops::Deref,
    rc::{Rc, Weak},
};

use glow::{self as gl, HasContext, PixelPackData, PixelUnpackData};
use planelink::{
    Error, ErrorKind, Format, Resource, Result, opengl,
    vulkan::{self, ash::vk},
};

use crate::{
    context::{Context, asked_for, function},
    machine::Machine,
};

/// Commands run as they are given.
pub type List = vk::CommandBuffer;

pub const TRANSFERS: vk::ImageUsageFlags = vk::ImageUsageFlags::empty();

/// The internal format, and the format and type of the host's texels.
pub fn names(format: Format) -> Option<[u32; 3]> {
    use Format::*;
    let by_channels = |formats: [u32; 3], kind| {
        let index = format.channels().ilog2() as usize;
        [formats[index], [gl::RED, gl::RG, gl::RGBA][index], kind]
    };
    Some(match format {
        R8Unorm | Rg8Unorm | Rgba8Unorm => by_channels([gl::R8, gl::RG8, gl::RGBA8], gl::UNSIGNED_BYTE),
        R16Unorm | Rg16Unorm | Rgba16Unorm => by_channels([gl::R16, gl::RG16, gl::RGBA16], gl::UNSIGNED_SHORT),
        R16Snorm | Rg16Snorm | Rgba16Snorm => by_channels([gl::R16_SNORM, gl::RG16_SNORM, gl::RGBA16_SNORM], gl::SHORT),
        R16Float | Rg16Float | Rgba16Float => by_channels([gl::R16F, gl::RG16F, gl::RGBA16F], gl::HALF_FLOAT),
        R32Float | Rg32Float | Rgba32Float => by_channels([gl::R32F, gl::RG32F, gl::RGBA32F], gl::FLOAT),
        Rgba8Srgb => [gl::SRGB8_ALPHA8, gl::RGBA, gl::UNSIGNED_BYTE],
        R32Uint => [gl::R32UI, gl::RED_INTEGER, gl::UNSIGNED_INT],
        Rgb10A2Unorm => [gl::RGB10_A2, gl::RGBA, gl::UNSIGNED_INT_2_10_10_10_REV],
        Rg11B10Float => [gl::R11F_G11F_B10F, gl::RGB, gl::UNSIGNED_INT_10F_11F_11F_REV],
        D16Unorm => [gl::DEPTH_COMPONENT16, gl::DEPTH_COMPONENT, gl::UNSIGNED_SHORT],
        D24UnormS8 => [gl::DEPTH24_STENCIL8, gl::DEPTH_STENCIL, gl::UNSIGNED_INT_24_8],
        D32Float => [gl::DEPTH_COMPONENT32F, gl::DEPTH_COMPONENT, gl::FLOAT],
        D32FloatS8 => [gl::DEPTH32F_STENCIL8, gl::DEPTH_STENCIL, gl::FLOAT_32_UNSIGNED_INT_24_8_REV],
        _ => return None,
    })
}

pub struct HeadlessBuilder {
    vulkan: vulkan::HeadlessBuilder,
    has_stand_in: bool,
}

/// The stand-in's layer gives lavapipe this UUID.
extern "system" fn uuid_of_stand_in(_: u32, _: u32, to: &mut [u8; 16]) {
    *to = *b"stand-in paired\0";
}

impl HeadlessBuilder {
    pub unsafe fn layer(self, name: &CStr) -> Self {
        // SAFETY: passed on to the caller.
        Self { vulkan: unsafe { self.vulkan.layer(name) }, has_stand_in: true }
    }

    pub fn validation(self, listener: impl Fn(&str, &str) + Send + Sync + 'static) -> Self {
        Self { vulkan: self.vulkan.validation(listener), ..self }
    }

    pub fn open(self) -> Result<Headless> {
        let context = Context::new(None);
        let loader = |name: &CStr| match name.to_bytes() {
            b"glGetUnsignedBytei_vEXT" if asked_for("unshared") => std::ptr::null(),
            b"glGetUnsignedBytei_vEXT" if self.has_stand_in => uuid_of_stand_in as *const c_void,
            _ => function(name),
        };
        // SAFETY: the context is current, and EGL stays loaded.
        let device = unsafe {
            [gl::PACK_ALIGNMENT, gl::UNPACK_ALIGNMENT].into_iter().for_each(|what| context.gl.pixel_store_i32(what, 1));
            opengl::Device::with_vulkan(loader, self.vulkan)?
        };
        Ok(Headless { device, known: RefCell::default(), context })
    }
}

pub struct Headless {
    device: opengl::Device,
    /// The cases read and write a texture through its resource.
    known: RefCell<HashMap<*const Resource, Weak<Part>>>,
    pub context: Context,
}

/// One level of one layer of a texture.
#[derive(Debug)]
pub struct Part {
    wrapped: opengl::Texture,
    target: u32,
    level: i32,
    layer: i32,
}

#[derive(Clone, Debug)]
pub struct Texture(Rc<Part>);

impl Deref for Texture {
    type Target = opengl::Texture;

    fn deref(&self) -> &opengl::Texture {
        &self.0.wrapped
    }
}

impl AsRef<Resource> for Texture {
    fn as_ref(&self) -> &Resource {
        self.0.wrapped.as_ref()
    }
}

pub const HAS_INTEGER_VIEWS: bool = false;

pub fn exact_texture(gpu: &Headless, format: Format, width: u32, height: u32) -> Result<Texture> {
    gpu.texture(format, width, height)
}

pub struct Readback(Vec<u8>);

impl Readback {
    pub fn wait(self) -> Result<Vec<u8>> {
        Ok(self.0)
    }
}

fn words(bytes: &[u8]) -> impl Iterator<Item = u32> {
    bytes.as_chunks().0.iter().copied().map(u32::from_ne_bytes)
}

impl Headless {
    pub fn builder() -> HeadlessBuilder {
        HeadlessBuilder { vulkan: vulkan::Headless::builder(), has_stand_in: false }
    }

    pub fn device(&self) -> &opengl::Device {
        &self.device
    }

    fn keep(&self, part: Part) -> Texture {
        let part = Rc::new(part);
        self.known.borrow_mut().insert(part.wrapped.as_ref(), Rc::downgrade(&part));
        Texture(part)
    }

    fn find(&self, resource: &Resource) -> Rc<Part> {
        self.known.borrow()[&std::ptr::from_ref(resource)].upgrade().unwrap()
    }

    /// It is left bound.
    pub fn plain(&self, internal: u32, [width, height]: [u32; 2]) -> gl::Texture {
        let gl = &self.context.gl;
        // SAFETY: the context is current.
        unsafe {
            let texture = gl.create_texture().unwrap();
            gl.bind_texture(gl::TEXTURE_2D, Some(texture));
            gl.tex_storage_2d(gl::TEXTURE_2D, 1, internal, width as i32, height as i32);
            for filter in [gl::TEXTURE_MIN_FILTER, gl::TEXTURE_MAG_FILTER] {
                gl.tex_parameter_i32(gl::TEXTURE_2D, filter, gl::NEAREST as i32);
            }
            texture
        }
    }

    pub fn texture(&self, format: Format, width: u32, height: u32) -> Result<Texture> {
        let [internal, ..] = names(format).ok_or(Error::new(ErrorKind::Unavailable, "OpenGL has no such format"))?;
        let wrapped = self.device.wrap_texture(self.plain(internal, [width, height]).0.get(), 0, 0)?;
        Ok(self.keep(Part { wrapped, target: gl::TEXTURE_2D, level: 0, layer: 0 }))
    }

    pub fn shared_texture(&self, format: Format, width: u32, height: u32) -> Result<Texture> {
        let wrapped = self.device.shared_texture(format, width, height)?;
        Ok(self.keep(Part { wrapped, target: gl::TEXTURE_2D, level: 0, layer: 0 }))
    }

    pub fn write(&self, resource: &impl AsRef<Resource>, contents: &[u8]) -> Result<()> {
        let (gl, part) = (&self.context.gl, self.find(resource.as_ref()));
        let ([_, format, kind], Part { wrapped, target, level, layer }) =
            (names(part.wrapped.format()).unwrap(), &*part);
        let contents: Vec<u8> = match wrapped.format() {
            Format::D24UnormS8 => words(contents).flat_map(|word| (word << 8).to_ne_bytes()).collect(),
            Format::D32FloatS8 => words(contents).flat_map(|word| [word, 0]).flat_map(u32::to_ne_bytes).collect(),
            _ => contents.to_vec(),
        };
        let (width, height, texels) =
            (wrapped.width() as i32, wrapped.height() as i32, PixelUnpackData::Slice(Some(&contents)));
        // SAFETY: the cases give every texel.
        unsafe {
            gl.bind_texture(*target, Some(part.raw()));
            match *target {
                gl::TEXTURE_2D => gl.tex_sub_image_2d(*target, 0, 0, 0, width, height, format, kind, texels),
                _ => gl.tex_sub_image_3d(*target, *level, 0, 0, *layer, width, height, 1, format, kind, texels),
            }
            assert_eq!(gl.get_error(), 0);
        }
        Ok(())
    }

    /// Colour is read as integers of the same size, which no driver changes.
    pub fn read(&self, resource: &impl AsRef<Resource>) -> Result<Readback> {
        let (gl, part) = (&self.context.gl, self.find(resource.as_ref()));
        let (wrapped_format, size) = (part.wrapped.format(), [part.wrapped.width(), part.wrapped.height()]);
        let [internal, format, kind] = match wrapped_format.texel_bytes() {
            _ if wrapped_format.is_depth() => names(wrapped_format).unwrap(),
            1 => [gl::R8UI, gl::RED_INTEGER, gl::UNSIGNED_BYTE],
            2 => [gl::R16UI, gl::RED_INTEGER, gl::UNSIGNED_SHORT],
            4 => [gl::R32UI, gl::RED_INTEGER, gl::UNSIGNED_INT],
            8 => [gl::RG32UI, gl::RG_INTEGER, gl::UNSIGNED_INT],
            _ => [gl::RGBA32UI, gl::RGBA_INTEGER, gl::UNSIGNED_INT],
        };
        let copy = self.plain(internal, size);
        part.copy_to(gl, copy);
        let point = match format {
            gl::DEPTH_COMPONENT => gl::DEPTH_ATTACHMENT,
            gl::DEPTH_STENCIL => gl::DEPTH_STENCIL_ATTACHMENT,
            _ => gl::COLOR_ATTACHMENT0,
        };
        // SAFETY: the context is current.
        let texels = unsafe {
            let framebuffer = gl.create_framebuffer().unwrap();
            gl.bind_framebuffer(gl::READ_FRAMEBUFFER, Some(framebuffer));
            gl.framebuffer_texture_2d(gl::READ_FRAMEBUFFER, point, gl::TEXTURE_2D, Some(copy), 0);
            let texels = self.pixels(
                size,
                format,
                kind,
                if wrapped_format == Format::D32FloatS8 { 8 } else { wrapped_format.texel_bytes() },
            );
            gl.delete_framebuffer(framebuffer);
            gl.delete_texture(copy);
            texels
        };
        Ok(Readback(match wrapped_format {
            Format::D24UnormS8 => words(&texels).flat_map(|word| (word >> 8).to_ne_bytes()).collect(),
            Format::D32FloatS8 => words(&texels).step_by(2).flat_map(u32::to_ne_bytes).collect(),
            _ => texels,
        }))
    }

    /// Reads the bound framebuffer.
    #[track_caller]
    pub fn pixels(&self, [width, height]: [u32; 2], format: u32, kind: u32, texel_bytes: u32) -> Vec<u8> {
        let (gl, mut texels) = (&self.context.gl, vec![0; (width * height * texel_bytes) as usize]);
        // SAFETY: there is room for every texel.
        unsafe {
            gl.read_pixels(0, 0, width as i32, height as i32, format, kind, PixelPackData::Slice(Some(&mut texels)));
            assert_eq!(gl.get_error(), 0, "reading {format:#x} as {kind:#x}");
        }
        texels
    }
}

impl Part {
    fn raw(&self) -> gl::Texture {
        gl::NativeTexture(NonZero::new(self.wrapped.name()).unwrap())
    }

    fn copy_to(&self, gl: &gl::Context, to: gl::Texture) {
        let (&Self { target, level, layer, .. }, flat) = (self, gl::TEXTURE_2D);
        let [width, height] = [self.wrapped.width(), self.wrapped.height()].map(|side| side as i32);
        // SAFETY: the context is current.
        unsafe {
            gl.copy_image_sub_data(self.raw(), target, level, 0, 0, layer, to, flat, 0, 0, 0, 0, width, height, 1)
        };
    }
}

pub struct App<'a>(&'a Headless);

/// A texture with three mip levels and two layers.
#[derive(Clone, Copy)]
pub struct Image {
    name: u32,
    level: u32,
    layer: u32,
}

impl Image {
    pub fn desc(&self, _: vk::ImageUsageFlags) -> Self {
        *self
    }

    pub fn layouts(self, _: vk::ImageLayout, _: vk::ImageLayout) -> Self {
        self
    }

    pub fn integer_views(self, _: bool) -> Self {
        self
    }

    pub fn mip_level(self, level: u32) -> Self {
        Self { level, ..self }
    }

    pub fn layer(self, layer: u32) -> Self {
        Self { layer, ..self }
    }
}

impl<'a> App<'a> {
    pub fn new(machine: &'a Machine) -> Self {
        Self(&machine.gpu)
    }

    pub fn supports(&self, format: Format, _storage: vk::FormatFeatureFlags) -> bool {
        format.without_srgb() == format
    }

    pub fn image(
        &self,
        format: Format,
        [width, height]: [u32; 2],
        _: vk::ImageUsageFlags,
        _: vk::ImageCreateFlags,
        _: vk::ImageLayout,
    ) -> Image {
        let (gl, target) = (&self.0.context.gl, gl::TEXTURE_2D_ARRAY);
        // SAFETY: the context is current.
        unsafe {
            let texture = gl.create_texture().unwrap();
            gl.bind_texture(target, Some(texture));
            gl.tex_storage_3d(target, 3, names(format).unwrap()[0], width as i32, height as i32, 2);
            gl.tex_parameter_i32(target, gl::TEXTURE_MIN_FILTER, gl::NEAREST_MIPMAP_NEAREST as i32);
            gl.tex_parameter_i32(target, gl::TEXTURE_MAG_FILTER, gl::NEAREST as i32);
            Image { name: texture.0.get(), level: 0, layer: 0 }
        }
    }

    pub fn wrap(&self, Image { name, level, layer }: Image) -> Texture {
        let wrapped = self.0.device.wrap_texture(name, level, layer).unwrap();
        self.0.keep(Part { wrapped, target: gl::TEXTURE_2D_ARRAY, level: level as i32, layer: layer as i32 })
    }

    pub fn record<T>(&self, record: impl FnOnce(List) -> T) -> (List, T) {
        (List::null(), record(List::null()))
    }

    pub fn submit(&self, _: List) {}

    pub fn barrier(&self, _: List, _: &[()]) {}

    pub fn copy(&self, _: List, from: &Texture, to: &Texture) {
        from.0.copy_to(&self.0.context.gl, to.0.raw());
    }
}
