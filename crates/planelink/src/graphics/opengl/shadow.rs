//! A shadow copy: a Vulkan texture, and an OpenGL one in the same memory or else kept equal through the host.

use ash::vk;
use planelink_driver::Handle;
use planelink_opengl::{self as gl, Scope, Texel};

use super::{
    device::Gpu,
    formats::{converted, formats_of},
};
use crate::{
    Error, ErrorKind, Format, Resource, Result,
    error::lock,
    resource::Extent,
    vulkan::{self, ExternalUse},
};

/// Odd, and larger than a tile, so that two layouts of the same texels differ.
const TRIAL_SIZE: [u32; 2] = [259, 131];

pub(super) struct Shadow {
    pub texture: gl::Texture,
    /// Or why each API has memory of its own.
    pub sharing: Result<Sharing, String>,
}

pub(super) struct Sharing {
    pub commands: ExternalUse,
    _memory: gl::Owned,
}

impl Shadow {
    pub fn new(gpu: &Gpu, scope: &Scope<'_>, texel: Texel, size: [u32; 2]) -> Result<(Self, vulkan::Texture)> {
        let ((format, raw), device) = (formats_of(texel)?, gpu.vulkan.device());
        let agreed = || lock(&gpu.agreement).entry(texel).or_insert_with(|| agree(gpu, scope, texel)).clone();
        let shared = gpu.shares_memory.clone().and_then(|()| agreed());
        let why_not =
            match shared.and_then(|()| Self::shared(gpu, scope, texel, size).map_err(|error| error.to_string())) {
                Ok(both) => return Ok(both),
                Err(reason) => reason,
            };
        let create =
            |raw| device.texture_for_any_use(raw, size, true).or_else(|_| device.texture_for_any_use(raw, size, false));
        let texture = match create(raw) {
            // AMD's GPUs have no 24-bit depth in Vulkan.
            Err(error) if format == Format::D24UnormS8 && error.kind() == ErrorKind::Unavailable => {
                create(vk::Format::D32_SFLOAT)
            }
            other => other,
        }?;
        Ok((Self { texture: scope.new_texture(texel, size)?, sharing: Err(why_not) }, texture))
    }

    fn shared(gpu: &Gpu, scope: &Scope<'_>, texel: Texel, size: [u32; 2]) -> Result<(Self, vulkan::Texture)> {
        let texture = gpu.vulkan.device().texture_for_any_use(formats_of(texel)?.1, size, true)?;
        let (commands, memory) = (ExternalUse::begin(&texture)?, texture.as_ref().shared.object.export()?);
        let memory = gl::Memory { fd: descriptor(memory.handle)?, bytes: memory.bytes, dedicated: memory.dedicated };
        // SAFETY: the memory holds just such an image, on the GPU with the context's UUID.
        let (imported, _memory) = unsafe { scope.import_texture(memory, texel, size) }?;
        Ok((Self { texture: imported, sharing: Ok(Sharing { commands, _memory }) }, texture))
    }

    /// Where the memory is not shared, makes Vulkan's texture equal to OpenGL's.
    pub fn send(&self, gpu: &Gpu, scope: &Scope<'_>, resource: &Resource) -> Result<()> {
        if self.sharing.is_ok() {
            return Ok(());
        }
        gpu.vulkan.write(resource, &converted(scope.download(&self.texture)?, self.formats(resource)?))
    }

    /// The same, the other way.
    pub fn fetch(&self, gpu: &Gpu, scope: &Scope<'_>, resource: &Resource) -> Result<()> {
        if self.sharing.is_ok() {
            return Ok(());
        }
        let [opengls, vulkans] = self.formats(resource)?;
        Ok(scope.upload(&self.texture, &converted(gpu.vulkan.read(resource)?.wait()?, [vulkans, opengls]))?)
    }

    /// In OpenGL, and in Vulkan.
    fn formats(&self, resource: &Resource) -> Result<[Format; 2]> {
        let (opengls, _) = formats_of(self.texture.image().texel())?;
        Ok([opengls, if let Extent::Image { format, .. } = resource.facts().extent { format } else { opengls }])
    }
}

pub(super) fn descriptor(handle: Handle) -> Result<std::os::fd::OwnedFd> {
    if let Handle::Fd(fd) = handle { Ok(fd) } else { Err(Error::unavailable("OpenGL imports only descriptors")) }
}

/// Neither API can ask how the other lays an image out, so a picture is sent through one.
fn agree(gpu: &Gpu, scope: &Scope<'_>, texel: Texel) -> Result<(), String> {
    let trial = || -> Result<bool> {
        let (shadow, texture) = Shadow::shared(gpu, scope, texel, TRIAL_SIZE)?;
        let (format, source) = (texture.format(), scope.new_texture(texel, TRIAL_SIZE)?);
        let bytes = format.texel_bytes() as usize;
        let mut sent = vec![0; TRIAL_SIZE[0] as usize * TRIAL_SIZE[1] as usize * bytes];
        for (index, texel) in sent.chunks_mut(bytes).enumerate() {
            format.encode([251, 241, 239, 233].map(|period| (index % period) as f32 / 256.0), texel);
        }
        scope.upload(&source, &sent)?;
        scope.copy(source.image(), shadow.texture.image(), source.image().whole(), &mut None)?;
        scope.finish();
        shadow.sharing.map_err(Error::unavailable)?.commands.end()?;
        let got = gpu.vulkan.read(&texture)?.wait()?;
        // A driver may take 24-bit depth through a float.
        let is_near = |(got, sent): (f32, f32)| (got - sent).abs() < 1e-6;
        let is_same = |(got, sent)| format.decode(got).into_iter().zip(format.decode(sent)).all(is_near);
        Ok(got.chunks(bytes).zip(sent.chunks(bytes)).all(is_same))
    };
    match trial() {
        Ok(true) => Ok(()),
        Ok(false) => Err(format!("OpenGL and Vulkan lay {:?} images out differently", texel.kind)),
        Err(error) => Err(error.to_string()),
    }
}
