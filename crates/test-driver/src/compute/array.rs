//! Arrays, and the surfaces and textures made on them.

use ash::vk::Format;

use super::call::{Call, In, Out, Outcome};
use super::errors::INVALID_VALUE;
use super::memory::uninitialised;
use super::stream::wait_for_every_stream;
use crate::image::{Image, Surface, Texture};
use crate::ledger::Object;
use crate::memory::Span;

const SURFACE_ACCESS: u32 = 2;

/// `CUDA_ARRAY3D_DESCRIPTOR` and `HIP_ARRAY3D_DESCRIPTOR`.
#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub width: usize,
    pub height: usize,
    pub depth: usize,
    pub format: u32,
    pub channels: u32,
    pub flags: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct FlatShape {
    width: usize,
    height: usize,
    format: u32,
    channels: u32,
}

/// The start of a resource description, which is the same in the driver and runtime forms.
#[repr(C)]
#[derive(Clone, Copy)]
struct Resource {
    kind: u32,
    array: u64,
}

impl Shape {
    /// The bytes of a texel, and its format as a texture fetch reads it.
    pub(super) fn texel(&self, call: &Call) -> Outcome<(usize, Format)> {
        use Format as F;
        let sizes_fit = (1..=32768).contains(&self.width) && (1..=32768).contains(&self.height) && self.depth == 0;
        call.require(sizes_fit, "a 2D array has a width and height of 1 to 32768, and a depth of 0")?;
        call.require(matches!(self.channels, 1 | 2 | 4), "an array has 1, 2 or 4 channels")?;
        let (size, formats) = match self.format {
            0x01 => (1, [F::R8_UNORM, F::R8G8_UNORM, F::R8G8B8A8_UNORM]),
            0x02 => (2, [F::R16_UNORM, F::R16G16_UNORM, F::R16G16B16A16_UNORM]),
            0x03 => (4, [F::R32_UINT, F::R32G32_UINT, F::R32G32B32A32_UINT]),
            0x08 => (1, [F::R8_SNORM, F::R8G8_SNORM, F::R8G8B8A8_SNORM]),
            0x09 => (2, [F::R16_SNORM, F::R16G16_SNORM, F::R16G16B16A16_SNORM]),
            0x0a => (4, [F::R32_SINT, F::R32G32_SINT, F::R32G32B32A32_SINT]),
            0x10 => (2, [F::R16_SFLOAT, F::R16G16_SFLOAT, F::R16G16B16A16_SFLOAT]),
            0x20 => (4, [F::R32_SFLOAT, F::R32G32_SFLOAT, F::R32G32B32A32_SFLOAT]),
            other => return Err(call.misuse(INVALID_VALUE, format!("the stand-in does not know format {other:#x}"))),
        };
        Ok((size * self.channels as usize, formats[self.channels as usize / 2]))
    }
}

#[derive(Clone)]
pub(super) struct Array {
    pub image: Image,
    shape: Shape,
    /// A level of a mipmapped array goes with it.
    is_level: bool,
}

impl Object for Array {
    const KIND: &'static str = "array";
}

impl Array {
    pub(super) fn over(call: &Call, shape: Shape, span: Span, pitch: usize, is_level: bool) -> Outcome<Self> {
        let (texel_size, format) = shape.texel(call)?;
        let image = Image { span, pitch, format, width: shape.width as u32, height: shape.height as u32, texel_size };
        Ok(Self { image, shape, is_level })
    }
}

/// The handles of its levels.
pub(super) struct MipmappedArray(pub Vec<u64>);

impl Object for MipmappedArray {
    const KIND: &'static str = "mipmapped array";
}

fn array_of(call: &Call, resource: In<Resource>) -> Outcome<std::sync::Arc<Array>> {
    let resource = resource.get()?;
    call.require(resource.kind == 0, "the stand-in makes surfaces and textures only on arrays")?;
    call.get(resource.array)
}

entry_points!(
    #[export(Context: cuArray3DCreate_v2, hipArray3DCreate)]
    fn create(call: &Call, out: Out<u64>, shape: In<Shape>) -> Outcome {
        create_with_shape(call, out, shape.get()?)
    }

    #[export(Context: cuArrayCreate_v2, hipArrayCreate)]
    fn create_flat(call: &Call, out: Out<u64>, shape: In<FlatShape>) -> Outcome {
        let FlatShape { width, height, format, channels } = shape.get()?;
        create_with_shape(call, out, Shape { width, height, depth: 0, format, channels, flags: 0 })
    }

    #[export(Release: cuArrayDestroy, hipArrayDestroy, hipFreeArray)]
    fn destroy(call: &Call, array: u64) -> Outcome {
        call.require(!call.get::<Array>(array)?.is_level, "a level goes with its mipmapped array")?;
        wait_for_every_stream(call);
        call.destroy::<Array>(array).map(|array| array.image.span.block.free())
    }

    #[export(Context: cuArray3DGetDescriptor_v2, hipArray3DGetDescriptor)]
    fn describe(call: &Call, out: Out<Shape>, array: u64) -> Outcome {
        out.set(call.get::<Array>(array)?.shape)
    }

    #[export(Context: cuMipmappedArrayGetLevel, hipMipmappedArrayGetLevel, hipGetMipmappedArrayLevel)]
    fn level(call: &Call, out: Out<u64>, levels: u64, level: u32) -> Outcome {
        let handle = *call.get::<MipmappedArray>(levels)?.0.get(level as usize).ok_or(INVALID_VALUE)?;
        if !call.is_hip() {
            return out.set(handle);
        }
        // HIP makes a new array each time, which the caller must destroy.
        call.create_into(out, Array { is_level: false, ..Array::clone(&*call.get(handle)?) })
    }

    #[export(Release: cuMipmappedArrayDestroy, hipMipmappedArrayDestroy, hipFreeMipmappedArray)]
    fn destroy_levels(call: &Call, levels: u64) -> Outcome {
        let levels = call.destroy::<MipmappedArray>(levels)?;
        levels.0.iter().try_for_each(|&level| call.destroy::<Array>(level).map(|array| array.image.span.block.free()))
    }

    #[export(Context: cuSurfObjectCreate, hipCreateSurfaceObject)]
    fn create_surface(call: &Call, out: Out<u64>, resource: In<Resource>) -> Outcome {
        let array = array_of(call, resource)?;
        call.require(array.shape.flags & SURFACE_ACCESS != 0, "the array was not made for surface access")?;
        call.create_into(out, Surface(array.image.clone()))
    }

    #[export(Release: cuSurfObjectDestroy, hipDestroySurfaceObject)]
    fn destroy_surface(call: &Call, surface: u64) -> Outcome {
        call.destroy::<Surface>(surface).map(drop)
    }

    #[export(Context: cuTexObjectCreate, hipTexObjectCreate, hipCreateTextureObject)]
    fn create_texture(call: &Call, out: Out<u64>, resource: In<Resource>, sampling: In<u8>, _view: In<u8>) -> Outcome {
        sampling.get()?;
        call.create_into(out, Texture(array_of(call, resource)?.image.clone()))
    }

    #[export(Release: cuTexObjectDestroy, hipTexObjectDestroy, hipDestroyTextureObject)]
    fn destroy_texture(call: &Call, texture: u64) -> Outcome {
        call.destroy::<Texture>(texture).map(drop)
    }
);

fn create_with_shape(call: &Call, out: Out<u64>, shape: Shape) -> Outcome {
    let pitch = shape.texel(call)?.0 * shape.width;
    call.create_into(out, Array::over(call, shape, uninitialised(call, pitch * shape.height)?, pitch, false)?)
}
