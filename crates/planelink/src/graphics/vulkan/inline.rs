//! CUDA kernels among Vulkan commands, by `VK_NVX_binary_import` and `VK_NVX_image_view_handle`.

use std::{
    ffi::{CString, c_void},
    ptr,
    sync::Arc,
};

use ash::vk;
use planelink_driver::Code;

use super::{device::Gpu, error::Call, image::Image, owned::Owned};
use crate::{Error, Result, graphics::InlineKernel, plan, resource::ViewKind};

// The keys of a CUDA launch's `extra` list.
const BUFFER_POINTER: usize = 1;
const BUFFER_SIZE: usize = 2;

pub(super) struct Function {
    raw: Owned<vk::CuFunctionNVX>,
    _module: Arc<Owned<vk::CuModuleNVX>>,
}

impl InlineKernel for Function {}

pub(super) fn load(gpu: &Arc<Gpu>, code: &Code, entries: &[&str]) -> Result<Vec<Box<dyn InlineKernel>>> {
    gpu.abilities.inline.clone().map_err(Error::unavailable)?;
    let (nvx, device) = (gpu.binary_import.fp(), gpu.raw.handle());
    let info = vk::CuModuleCreateInfoNVX::default().data(code.bytes());
    let mut module = vk::CuModuleNVX::null();
    // SAFETY: the extension is enabled, and `Code` holds a whole module.
    let created = unsafe { (nvx.create_cu_module_nvx)(device, &info, ptr::null(), &mut module) };
    created
        .result()
        .of("vkCreateCuModuleNVX")
        .map_err(|error| error.during("the module is faulty, or is not for this GPU"))?;
    let module = Arc::new(gpu.own(module));
    let function = |entry: &&str| {
        let name = CString::new(*entry).map_err(|_| Error::invalid("an entry's name holds a NUL"))?;
        let info = vk::CuFunctionCreateInfoNVX::default().module(**module).name(&name);
        let mut function = vk::CuFunctionNVX::null();
        // SAFETY: the module is alive, and the name ends in a NUL.
        let created = unsafe { (nvx.create_cu_function_nvx)(device, &info, ptr::null(), &mut function) };
        created
            .result()
            .of("vkCreateCuFunctionNVX")
            .map_err(|error| error.during(format_args!("no entry \"{entry}\"")))?;
        Ok(Box::new(Function { raw: gpu.own(function), _module: module.clone() }) as Box<dyn InlineKernel>)
    };
    entries.iter().map(function).collect()
}

impl Function {
    /// # Safety
    /// `commands` is open and outside a render pass, and the kernel is sound with these arguments.
    pub unsafe fn launch(&self, commands: vk::CommandBuffer, call: &plan::Call<'_, Box<dyn InlineKernel>>) {
        let plan::Call { launch, grid, arguments, .. } = *call;
        let size = arguments.len();
        let extra: [*const c_void; 5] = [
            ptr::without_provenance(BUFFER_POINTER),
            arguments.as_ptr().cast(),
            ptr::without_provenance(BUFFER_SIZE),
            (&raw const size).cast(),
            ptr::null(),
        ];
        let info = vk::CuLaunchInfoNVX {
            function: *self.raw,
            grid_dim_x: grid[0],
            grid_dim_y: grid[1],
            grid_dim_z: grid[2],
            block_dim_x: launch.block[0],
            block_dim_y: launch.block[1],
            block_dim_z: launch.block[2],
            shared_mem_bytes: launch.shared_bytes,
            // The driver counts the whole list as one.
            extra_count: 1,
            p_extras: extra.as_ptr(),
            ..Default::default()
        };
        // SAFETY: the caller vouches for the commands and the kernel, and the driver copies the arguments.
        unsafe { (self.raw.gpu.binary_import.fp().cmd_cu_launch_kernel_nvx)(commands, &info) };
    }
}

/// Gives inline kernels their surfaces and textures.
#[derive(Default)]
pub(super) struct Handles {
    /// Unfiltered, then filtered.
    samplers: Vec<Arc<Owned<vk::Sampler>>>,
}

impl Handles {
    /// For a storage view, its surface twice. For a sampled one, an unfiltered and a filtered texture.
    pub fn of(&mut self, image: &Image, kind: ViewKind) -> Result<[u64; 2]> {
        let gpu = &image.gpu;
        image.with_view(kind, |view| {
            if let Some(handles) = view.handles {
                return Ok(handles);
            }
            let info = vk::ImageViewHandleInfoNVX::default().image_view(*view.raw);
            // SAFETY: the extension is enabled, and the view has the usage of its descriptor type.
            let handle =
                |info| u64::from(unsafe { (gpu.view_handles.fp().get_image_view_handle_nvx)(gpu.raw.handle(), &info) });
            if kind.storage {
                return Ok(*view.handles.insert([handle(info.descriptor_type(vk::DescriptorType::STORAGE_IMAGE)); 2]));
            }
            if self.samplers.is_empty() {
                let filters = [vk::Filter::NEAREST, vk::Filter::LINEAR].into_iter();
                self.samplers = filters
                    .map(|filter| gpu.sampler(filter, crate::Border::Clamp, true).map(Arc::new))
                    .collect::<Result<_>>()?;
            }
            view.samplers.clone_from(&self.samplers);
            let info = info.descriptor_type(vk::DescriptorType::COMBINED_IMAGE_SAMPLER);
            Ok(*view.handles.insert([0, 1].map(|filter| handle(info.sampler(**self.samplers[filter])))))
        })
    }
}
