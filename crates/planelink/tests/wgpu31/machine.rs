//! A wgpu device under the validation layer, and the small things that every case needs.

use std::{sync::Arc, time::Duration};

use planelink::{
    Compute, Dispatch, Format, Launch, Link, Module, Options, Plane, PlaneDesc, Route, Shader, Work,
    wgpu31::{
        Device,
        wgpu::{self, BufferUsages, TextureFormat, TextureUsages as Usage},
    },
};
#[cfg(target_os = "linux")]
use planelink_test_driver::{Flavour, StandIn};

use crate::instance::{Messages, on_d3d12, on_vulkan, validated};

/// Rows are then as wide as wgpu's copies need.
pub const WIDTH: u32 = 64;
pub const HEIGHT: u32 = 6;
pub const TEXELS: usize = (WIDTH * HEIGHT) as usize;
pub const EVERY_USE: Usage =
    Usage::STORAGE_BINDING.union(Usage::TEXTURE_BINDING).union(Usage::COPY_SRC).union(Usage::COPY_DST);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub enum Kind {
    Cpu,
    CudaStandIn,
    HipStandIn,
    Nvidia,
    /// Shaders, on lavapipe.
    Shaders,
    /// The CPU back end, on wgpu's Direct3D 12 back end, with no validation.
    #[cfg_attr(not(all(windows, feature = "d3d12")), allow(dead_code))]
    D3d12,
}

pub struct Machine {
    pub kind: Kind,
    pub gpu: Device,
    pub adapter: wgpu::Adapter,
    pub options: Options,
    routes: &'static [Route],
    messages: Arc<Messages>,
}

/// A link with work that makes `3 * texel + x + 1000 * y` of each texel, so that zeros in give no zeros out.
pub struct Stir {
    pub link: Link,
    pub work: Work,
    pub input: Plane,
    pub output: Plane,
}

pub fn stirred(texels: &[u32], width: u32) -> Vec<u32> {
    (0..).zip(texels).map(|(at, texel)| texel.wrapping_mul(3).wrapping_add(at % width + 1000 * (at / width))).collect()
}

pub fn pattern(seed: u32) -> Vec<u32> {
    (0..TEXELS as u32).map(|at| (at + 1).wrapping_mul(2_654_435_761) ^ seed).collect()
}

impl Machine {
    pub fn run(kind: Kind, case: fn(&Self)) {
        use Route as R;
        let (compute, routes): (_, &[Route]) = match kind {
            Kind::Cpu | Kind::D3d12 => (Compute::Cpu, &[R::HOST_WORKER]),
            Kind::Shaders => (Compute::Cpu, &[R::IMAGE_INLINE, R::BUFFER_INLINE]),
            Kind::HipStandIn => (Compute::Hip, &[R::BUFFER_WORKER, R::HOST_WORKER]),
            _ => (
                Compute::Cuda,
                &[R::IMAGE_INLINE, R::BUFFER_INLINE, R::BUFFER_SEMAPHORE, R::BUFFER_WORKER, R::HOST_WORKER],
            ),
        };
        let messages = Arc::default();
        let (layer, options) = (None, Options::new().compute(compute).timeout(Duration::from_secs(30)));
        #[cfg(target_os = "linux")]
        let stand_in = match kind {
            Kind::CudaStandIn => Some(StandIn::new(Flavour::Cuda)),
            Kind::HipStandIn => Some(StandIn::new(Flavour::Hip7)),
            Kind::Cpu | Kind::D3d12 | Kind::Nvidia | Kind::Shaders => None,
        };
        #[cfg(target_os = "linux")]
        let (layer, options) = match &stand_in {
            Some(stand_in) => {
                stand_in.add_source(planelink_test_kernels::SUITE.source);
                // SAFETY: the stand-in is ours.
                (Some(stand_in.layer()), unsafe { options.driver(stand_in.path()) })
            }
            None => (layer, options),
        };
        {
            let adapter = match kind {
                Kind::D3d12 => on_d3d12(),
                Kind::Nvidia => on_vulkan(&validated(layer, Arc::clone(&messages)), "NVIDIA"),
                _ => on_vulkan(&validated(layer, Arc::clone(&messages)), "llvmpipe"),
            };
            let required_features = wgpu::Features::DEPTH32FLOAT_STENCIL8 | wgpu::Features::MAPPABLE_PRIMARY_BUFFERS;
            let gpu =
                Device::open(&adapter, &wgpu::DeviceDescriptor { required_features, ..Default::default() }).unwrap();
            // Holding the context spares each link the time to make it again.
            let _context = (kind == Kind::Nvidia).then(|| gpu.link(options.clone()).unwrap().context().unwrap());
            case(&Self { kind, gpu, adapter, options, routes, messages: Arc::clone(&messages) });
        }
        assert_eq!(Arc::strong_count(&messages), 1, "something keeps the instance alive");
        let messages = messages.lock().unwrap();
        assert!(
            messages.is_empty(),
            "{} validation messages: {:#?}",
            messages.len(),
            &messages[..messages.len().min(3)]
        );
        #[cfg(target_os = "linux")]
        stand_in.inspect(|stand_in| stand_in.report().assert_clean());
    }

    /// Forgets the validation messages so far that hold these words.
    pub fn forgive(&self, words: &str) {
        self.messages.lock().unwrap().retain(|message| !message.contains(words));
    }

    /// The same machine, with another device.
    pub fn with(&self, gpu: Device) -> Self {
        Self {
            gpu,
            adapter: self.adapter.clone(),
            options: self.options.clone(),
            messages: self.messages.clone(),
            ..*self
        }
    }

    /// A link for each route, and another with binary semaphores.
    pub fn links(&self) -> impl Iterator<Item = (Route, Link)> {
        let binary = self.routes.iter().filter(|route| **route == Route::BUFFER_SEMAPHORE).map(|route| (*route, true));
        self.routes.iter().map(|route| (*route, false)).chain(binary).map(|(route, binary)| {
            println!("{route}{}", if binary { ", binary" } else { "" });
            (route, self.gpu.link(self.options.clone().route(route).binary_semaphores(binary)).unwrap())
        })
    }

    pub fn stirs(&self) -> impl Iterator<Item = (Route, Stir)> {
        self.links().map(|(route, link)| (route, self.stir(link)))
    }

    /// On whichever route the link finds fastest.
    pub fn free_stir(&self) -> Stir {
        self.stir(self.gpu.link(self.options.clone()).unwrap())
    }

    fn stir(&self, mut link: Link) -> Stir {
        let input = link.plane(PlaneDesc::input("in", Format::R32Uint, WIDTH, HEIGHT)).unwrap();
        let output = link.plane(PlaneDesc::output("out", Format::R32Uint, WIDTH, HEIGHT)).unwrap();
        let work = self.kernel(&mut link, "stir", input, output).unwrap_or_else(|| {
            let work = link.host_callback(&[input, output], move |frame| {
                let source = frame.input(input)?;
                frame.output(output)?.for_each_row(|y, row| {
                    let stirred = stirred(&words(source.row(y)), source.width());
                    let stirred: Vec<u32> = stirred.iter().map(|texel| texel.wrapping_add(1000 * y)).collect();
                    row.copy_from_slice(bytemuck::cast_slice(&stirred));
                });
                Ok(())
            });
            work.unwrap()
        });
        Stir { link, work, input, output }
    }

    /// One of the suite's kernels or shaders, unless this is the CPU back end.
    pub fn kernel(&self, link: &mut Link, entry: &str, input: Plane, output: Plane) -> Option<Work> {
        if self.kind == Kind::Shaders {
            let shader = Shader::glsl_with(entry, planelink_test_kernels::SUITE_SHADERS, &[], &[(entry, "1")]).unwrap();
            // SAFETY: the header keeps every access within the planes.
            return Some(
                unsafe { link.program([Dispatch::new(&shader).over(output).input(input).output(output).into()]) }
                    .unwrap(),
            );
        }
        let suite = planelink_test_kernels::SUITE;
        let code = planelink::Builds::new(suite.ptx, suite.linear_ptx, suite.amd).code(link.compute())?;
        let launch = Launch::new(&Module::new(code).unwrap(), entry).over(output).argument(input).argument(output);
        // SAFETY: the kernel header keeps every access within the planes.
        Some(unsafe { link.kernels([launch]) }.unwrap())
    }

    pub fn commands(&self, record: impl FnOnce(&mut wgpu::CommandEncoder)) -> wgpu::CommandBuffer {
        let mut encoder = self.gpu.device().create_command_encoder(&Default::default());
        record(&mut encoder);
        encoder.finish()
    }

    /// Direct3D 12 gets the usage for copies too, which it always needs.
    pub fn texture(&self, usage: Usage) -> wgpu::Texture {
        let usage = if self.kind == Kind::D3d12 { usage | Usage::COPY_SRC | Usage::COPY_DST } else { usage };
        self.gpu.device().create_texture(&texture_desc(TextureFormat::R32Uint, usage))
    }

    pub fn buffer(&self, size: u64, usage: BufferUsages) -> wgpu::Buffer {
        self.gpu.device().create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false })
    }

    pub fn write(&self, target: wgpu::TexelCopyTextureInfo<'_>, texels: &[u32]) {
        self.gpu.queue().write_texture(target, bytemuck::cast_slice(texels), layout(), size_of(&target));
    }

    /// Commands that copy a texture out, and the buffer that they fill.
    pub fn fetch(&self, source: wgpu::TexelCopyTextureInfo<'_>) -> (wgpu::CommandBuffer, wgpu::Buffer) {
        let size = size_of(&source);
        let buffer = self.buffer(u64::from(4 * WIDTH * size.height), BufferUsages::COPY_DST | BufferUsages::MAP_READ);
        let target = wgpu::TexelCopyBufferInfo { buffer: &buffer, layout: layout() };
        (self.commands(|encoder| encoder.copy_texture_to_buffer(source, target, size)), buffer)
    }

    pub fn mapped(&self, buffer: &wgpu::Buffer) -> Vec<u32> {
        let (sender, mapped) = std::sync::mpsc::channel();
        buffer.map_async(wgpu::MapMode::Read, .., move |result| sender.send(result).unwrap());
        self.gpu.device().poll(wgpu::PollType::wait_indefinitely()).unwrap();
        mapped.recv().unwrap().unwrap();
        words(&buffer.get_mapped_range(..).unwrap())
    }

    pub fn read(&self, source: wgpu::TexelCopyTextureInfo<'_>) -> Vec<u32> {
        let (commands, buffer) = self.fetch(source);
        self.gpu.queue().submit([commands]);
        let rows = self.mapped(&buffer);
        rows.chunks(WIDTH as usize).flat_map(|row| row[..size_of(&source).width as usize].to_vec()).collect()
    }
}

pub fn texture_desc(format: TextureFormat, usage: Usage) -> wgpu::TextureDescriptor<'static> {
    wgpu::TextureDescriptor {
        label: None,
        size: wgpu::Extent3d { width: WIDTH, height: HEIGHT, depth_or_array_layers: 1 },
        mip_level_count: 1,
        sample_count: 1,
        dimension: wgpu::TextureDimension::D2,
        format,
        usage,
        view_formats: &[],
        texture_binding_view_dimension: None,
    }
}

fn words(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect()
}

fn layout() -> wgpu::TexelCopyBufferLayout {
    wgpu::TexelCopyBufferLayout { bytes_per_row: Some(4 * WIDTH), ..Default::default() }
}

fn size_of(part: &wgpu::TexelCopyTextureInfo<'_>) -> wgpu::Extent3d {
    let size = part.texture.size().mip_level_size(part.mip_level, wgpu::TextureDimension::D2);
    wgpu::Extent3d { depth_or_array_layers: 1, ..size }
}

/// A render pass that fills an `R32Uint` attachment with `value`, and then stores or discards it.
pub fn fill(encoder: &mut wgpu::CommandEncoder, texture: &wgpu::Texture, value: u32, store: wgpu::StoreOp) {
    let (view, load) = (
        &texture.create_view(&Default::default()),
        wgpu::LoadOp::Clear(wgpu::Color { r: value.into(), ..wgpu::Color::BLACK }),
    );
    let target = wgpu::RenderPassColorAttachment {
        view,
        depth_slice: None,
        resolve_target: None,
        ops: wgpu::Operations { load, store },
    };
    encoder.begin_render_pass(&wgpu::RenderPassDescriptor { color_attachments: &[Some(target)], ..Default::default() });
}
