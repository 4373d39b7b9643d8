//! Times the reference frame of `planelink bench frame`, drawn and read by wgpu.

use std::time::Instant;

use anyhow::{Result, ensure};
use planelink::{Compute, ErrorKind, Link, Options, Route, wgpu31};
use planelink_reference::{self as reference, OUTPUT_TEXEL_BYTES, Reference};
use wgpu::{BufferUsages, TextureFormat as Format, TextureUsages as Usage};

use crate::gpu::{self, Size, download, texture};

const FORMATS: [Format; 4] = [Format::Rgba16Float, Format::R32Float, Format::Rg16Float, Format::Rgba16Float];
const ROUTES: [Route; 5] =
    [Route::IMAGE_INLINE, Route::BUFFER_INLINE, Route::BUFFER_SEMAPHORE, Route::BUFFER_WORKER, Route::HOST_WORKER];
const GPU_FRAMES: u32 = 400;
const CPU_FRAMES: u32 = 16;
/// The first of every so many frames warm up, and are not timed.
const WARM_UP_SHARE: usize = 8;
/// The count that comes before the spots, with its padding.
const SPOTS_HEADER: u64 = 8;

#[derive(Clone, Copy, PartialEq)]
enum Call {
    SubmitBetween,
    Submit,
}

/// Prints a line for each route and way to call.
pub fn run(
    adapter: &wgpu::Adapter,
    options: &Options,
    only: Option<Route>,
    size: Option<Size>,
    frames: Option<u32>,
) -> Result<()> {
    // Two 16-bit floats have storage usage only as a feature of the adapter's.
    let gpu =
        gpu::open(adapter, wgpu::Features::TIMESTAMP_QUERY | wgpu::Features::TEXTURE_ADAPTER_SPECIFIC_FORMAT_FEATURES)?;
    // It also holds the compute context, which keeps the GPU's clock up from one route to the next.
    let mut first = gpu.link(options.clone())?;
    let _context = first.context();
    let frames = frames.unwrap_or(if first.compute() == Compute::Cpu { CPU_FRAMES } else { GPU_FRAMES });
    let most = wgpu::QUERY_SET_MAX_QUERIES / 2;
    ensure!(frames <= most, "at most {most} frames can be timed");
    let Size { width, height } = size.unwrap_or(Size { width: 2560, height: 1440 });
    println!("{width}x{height} on {}, {}, with {}; medians in µs", gpu.info().name, gpu.info().driver, first.compute());
    println!("{:<18}{:<16}{:>10}{:>10}{:>7}", "route", "call", "gap", "CPU time", "wrong");

    let (size, mut all_wrong) = (reference::Size { width, height }, 0);
    let kernels = only.as_ref().map_or(&ROUTES[..], std::slice::from_ref).iter().map(|route| (*route, false));
    let shader = only.is_none_or(|route| route == Route::IMAGE_INLINE) && !first.has_forced_compute();
    for (route, is_shader) in shader.then_some((Route::IMAGE_INLINE, true)).into_iter().chain(kernels) {
        let made = gpu.link(options.clone().route(route)).and_then(|mut link| match is_shader {
            true => Ok((Reference::with_shader(&mut link, size)?, link)),
            false => link.allows(route).and_then(|()| Ok((Reference::new(&mut link, size, route, None)?, link))),
        });
        let (reference, mut link) = match made {
            Err(error) if error.kind() == ErrorKind::Unavailable && only.is_none() => {
                println!("{error}");
                continue;
            }
            other => other?,
        };
        let label = if is_shader { "shader".to_owned() } else { route.to_string() };
        for (call, name) in [(Call::SubmitBetween, "submit_between"), (Call::Submit, "submit")] {
            let bench = Bench::new(&gpu, size, frames);
            let cpu_times = match bench.run(&mut link, &reference, call) {
                Err(error) if error.kind() == ErrorKind::Unavailable && only.is_none() => {
                    println!("{error}");
                    break;
                }
                other => other?,
            };
            let (gap, cpu_time, wrong) = (median(bench.gaps()?), median(cpu_times), bench.wrong_frames()?);
            println!("{label:<18}{name:<16}{gap:>10.1}{cpu_time:>10.1}{wrong:>7}");
            all_wrong += wrong;
        }
    }
    ensure!(all_wrong == 0, "{all_wrong} frames were wrong");
    Ok(())
}

fn median(mut times: Vec<f64>) -> f64 {
    let mut timed = times.split_off(times.len() / WARM_UP_SHARE);
    timed.sort_by(f64::total_cmp);
    timed[timed.len() / 2]
}

struct Bench<'a> {
    gpu: &'a wgpu31::Device,
    size: reference::Size,
    frames: u32,
    textures: [wgpu::Texture; 4],
    painters: [(wgpu::RenderPipeline, wgpu::TextureView); 3],
    reader: (wgpu::ComputePipeline, wgpu::BindGroup),
    spots: wgpu::Buffer,
    stamps: wgpu::QuerySet,
}

fn buffer(device: &wgpu::Device, size: u64, usage: BufferUsages) -> wgpu::Buffer {
    let usage = usage | BufferUsages::COPY_SRC;
    device.create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false })
}

impl<'a> Bench<'a> {
    fn new(gpu: &'a wgpu31::Device, size: reference::Size, frames: u32) -> Self {
        let device = gpu.device();
        let textures: [_; 4] = std::array::from_fn(|index| {
            let [width, height] = size.planes()[index];
            let written_by = if index < 3 { Usage::RENDER_ATTACHMENT } else { Usage::COPY_DST };
            let usage = written_by | Usage::STORAGE_BINDING | Usage::TEXTURE_BINDING | Usage::COPY_SRC;
            texture(device, FORMATS[index], Size { width, height }, usage)
        });
        let module = &device.create_shader_module(wgpu::include_wgsl!("gap.wgsl"));
        let painters = std::array::from_fn(|index| {
            let (compilation_options, targets) = (Default::default, &[Some(FORMATS[index].into())]);
            let pipeline = device.create_render_pipeline(&wgpu::RenderPipelineDescriptor {
                label: None,
                layout: None,
                vertex: wgpu::VertexState {
                    module,
                    entry_point: None,
                    compilation_options: compilation_options(),
                    buffers: &[],
                },
                primitive: Default::default(),
                depth_stencil: None,
                multisample: Default::default(),
                fragment: Some(wgpu::FragmentState {
                    module,
                    entry_point: None,
                    compilation_options: compilation_options(),
                    targets,
                }),
                multiview_mask: None,
                cache: None,
            });
            (pipeline, textures[index].create_view(&Default::default()))
        });
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module,
            entry_point: None,
            compilation_options: Default::default(),
            cache: None,
        });
        let spots = buffer(device, SPOTS_HEADER + u64::from(frames) * OUTPUT_TEXEL_BYTES as u64, BufferUsages::STORAGE);
        let output = wgpu::BindingResource::TextureView(&textures[3].create_view(&Default::default()));
        let bindings = device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &pipeline.get_bind_group_layout(0),
            entries: &[
                wgpu::BindGroupEntry { binding: 0, resource: output },
                wgpu::BindGroupEntry { binding: 1, resource: spots.as_entire_binding() },
            ],
        });
        let stamps = wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count: 2 * frames };
        let stamps = device.create_query_set(&stamps);
        Self { gpu, size, frames, textures, painters, reader: (pipeline, bindings), spots, stamps }
    }

    fn draw_inputs(&self, frame: u32) -> wgpu::CommandBuffer {
        let mut encoder = self.gpu.device().create_command_encoder(&Default::default());
        for (plane, (pipeline, view)) in (0..).zip(&self.painters) {
            let target = wgpu::RenderPassColorAttachment {
                view,
                depth_slice: None,
                resolve_target: None,
                ops: Default::default(),
            };
            let mut pass = encoder.begin_render_pass(&wgpu::RenderPassDescriptor {
                color_attachments: &[Some(target)],
                timestamp_writes: (plane == 2).then_some(wgpu::RenderPassTimestampWrites {
                    query_set: &self.stamps,
                    beginning_of_pass_write_index: None,
                    end_of_pass_write_index: Some(2 * frame),
                }),
                ..Default::default()
            });
            let seed = 3 * frame + plane;
            pass.set_pipeline(pipeline);
            pass.draw(0..3, seed..seed + 1);
        }
        encoder.finish()
    }

    fn read_output(&self, frame: u32) -> wgpu::CommandBuffer {
        let mut encoder = self.gpu.device().create_command_encoder(&Default::default());
        let timestamp_writes = Some(wgpu::ComputePassTimestampWrites {
            query_set: &self.stamps,
            beginning_of_pass_write_index: Some(2 * frame + 1),
            end_of_pass_write_index: None,
        });
        let mut pass = encoder.begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes });
        pass.set_pipeline(&self.reader.0);
        pass.set_bind_group(0, &self.reader.1, &[]);
        pass.dispatch_workgroups(1, 1, 1);
        drop(pass);
        encoder.finish()
    }

    /// Returns the time that each frame's submissions took the caller, wgpu's share included.
    fn run(&self, link: &mut Link, reference: &Reference, call: Call) -> planelink::Result<Vec<f64>> {
        let [colour, depth, motion, output] = self.textures.each_ref().map(|texture| self.gpu.wrap_texture(texture));
        let textures = [colour?, depth?, motion?, output?];
        let (work, bindings) = (&reference.work, &reference.bind(&textures));
        let (mut times, mut in_flight) = (Vec::new(), [None; 2]);
        for frame in 0..self.frames {
            let (before, after) = ([self.draw_inputs(frame)], [self.read_output(frame)]);
            let place = &mut in_flight[frame as usize % 2];
            place.map(|earlier| link.wait(earlier)).transpose()?;
            let started = Instant::now();
            if call == Call::SubmitBetween {
                *place = Some(self.gpu.submit_between(link, before, work, bindings, after)?);
            } else {
                self.gpu.queue().submit(before);
                *place = Some(link.submit(work, bindings)?);
                self.gpu.queue().submit(after);
            }
            times.push(started.elapsed().as_secs_f64() * 1e6);
        }
        in_flight.into_iter().flatten().try_for_each(|frame| link.wait(frame).map(drop))?;
        Ok(times)
    }

    fn gaps(&self) -> Result<Vec<f64>> {
        let resolved = buffer(self.gpu.device(), 16 * u64::from(self.frames), BufferUsages::QUERY_RESOLVE);
        let ticks = download(self.gpu, resolved.size(), |encoder, target| {
            encoder.resolve_query_set(&self.stamps, 0..2 * self.frames, &resolved, 0);
            encoder.copy_buffer_to_buffer(&resolved, 0, target, 0, None);
        })?;
        let tick = f64::from(self.gpu.queue().get_timestamp_period()) / 1e3;
        let ticks: Vec<[u64; 2]> = bytemuck::pod_collect_to_vec(&ticks);
        Ok(ticks.iter().map(|[start, end]| end.wrapping_sub(*start) as f64 * tick).collect())
    }

    fn wrong_frames(&self) -> Result<u32> {
        let spots = download(self.gpu, self.spots.size() - SPOTS_HEADER, |encoder, target| {
            encoder.copy_buffer_to_buffer(&self.spots, SPOTS_HEADER, target, 0, target.size());
        })?;
        Ok(self.size.wrong_frames(&spots, &gpu::read(self.gpu, &self.textures[3])?))
    }
}
