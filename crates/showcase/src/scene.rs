//! Draws the scene with plain wgpu. Nothing here knows of planelink.

use wgpu::{TextureFormat, TextureUsages};

use crate::gpu::{Size, texture};

const FRAMES_PER_SECOND: f32 = 60.0;
const CUBES: u32 = 9;
const POSTS: u32 = 120;
/// The ground, the sky and the tower come first.
const THINGS: u32 = 3 + CUBES + POSTS;

/// Which scene each frame shows.
#[derive(Clone, Copy)]
pub struct Script {
    /// 0 is the yard, and any other is made up from its number.
    pub first: u32,
    /// The frames after which the next scene begins.
    pub cut_every: Option<u32>,
}

impl Script {
    /// A frame's scene, and its number within that.
    pub fn place(self, frame: u32) -> (u32, u32) {
        self.cut_every.map_or((self.first, frame), |length| (self.first.wrapping_add(frame / length), frame % length))
    }
}

pub struct Scene {
    pub script: Script,
    pub colour: wgpu::Texture,
    pub depth: wgpu::Texture,
    pub motion: wgpu::Texture,
    views: [wgpu::TextureView; 3],
    aspect: f32,
    pipeline: wgpu::RenderPipeline,
    shot: wgpu::Buffer,
    bindings: wgpu::BindGroup,
}

impl Scene {
    /// A scene drawn at `size`, to be shown at `shown`.
    pub fn new(device: &wgpu::Device, size: Size, shown: Size, script: Script) -> Self {
        let usage = TextureUsages::RENDER_ATTACHMENT | TextureUsages::TEXTURE_BINDING | TextureUsages::COPY_SRC;
        let [colour, depth, motion] =
            [TextureFormat::Rgba16Float, TextureFormat::Depth32Float, TextureFormat::Rg16Float]
                .map(|format| texture(device, format, size, usage));
        let module = &device.create_shader_module(wgpu::include_wgsl!("scene.wgsl"));
        let constants = &[("CUBES", CUBES.into()), ("POSTS", POSTS.into())];
        let options = || wgpu::PipelineCompilationOptions { constants, ..Default::default() };
        let pipeline = device.create_render_pipeline(&wgpu::RenderPipelineDescriptor {
            label: Some("scene"),
            layout: None,
            vertex: wgpu::VertexState { module, entry_point: None, compilation_options: options(), buffers: &[] },
            primitive: Default::default(),
            depth_stencil: Some(wgpu::DepthStencilState {
                format: depth.format(),
                depth_write_enabled: Some(true),
                depth_compare: Some(wgpu::CompareFunction::Greater),
                stencil: Default::default(),
                bias: Default::default(),
            }),
            multisample: Default::default(),
            fragment: Some(wgpu::FragmentState {
                module,
                entry_point: None,
                compilation_options: options(),
                targets: &[Some(colour.format().into()), Some(motion.format().into())],
            }),
            multiview_mask: None,
            cache: None,
        });
        let usage = wgpu::BufferUsages::UNIFORM | wgpu::BufferUsages::COPY_DST;
        let shot =
            device.create_buffer(&wgpu::BufferDescriptor { label: None, size: 32, usage, mapped_at_creation: false });
        let bindings = device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &pipeline.get_bind_group_layout(0),
            entries: &[wgpu::BindGroupEntry { binding: 0, resource: shot.as_entire_binding() }],
        });
        let views = [&colour, &depth, &motion].map(|texture| texture.create_view(&Default::default()));
        Self {
            script,
            colour,
            depth,
            motion,
            views,
            aspect: shown.width as f32 / shown.height as f32,
            pipeline,
            shot,
            bindings,
        }
    }

    /// Draws a frame with each sample `jitter` pixels right of and below its pixel's centre.
    pub fn draw(
        &self,
        device: &wgpu::Device,
        queue: &wgpu::Queue,
        frame: u32,
        jitter: [f32; 2],
    ) -> wgpu::CommandBuffer {
        let (x, y) = (2.0 * jitter[0] / self.colour.width() as f32, -2.0 * jitter[1] / self.colour.height() as f32);
        let (scene, frame) = self.script.place(frame);
        let [time, time_before] = [0.0, 1.0].map(|ago| (frame as f32 - ago) / FRAMES_PER_SECOND);
        queue.write_buffer(
            &self.shot,
            0,
            bytemuck::bytes_of(&[x, y, time, time_before, self.aspect, f32::from_bits(scene)]),
        );

        let [colour, depth, motion] = &self.views;
        let target = |view| {
            Some(wgpu::RenderPassColorAttachment {
                view,
                depth_slice: None,
                resolve_target: None,
                ops: Default::default(),
            })
        };
        let mut encoder = device.create_command_encoder(&Default::default());
        let mut pass = encoder.begin_render_pass(&wgpu::RenderPassDescriptor {
            color_attachments: &[target(colour), target(motion)],
            depth_stencil_attachment: Some(wgpu::RenderPassDepthStencilAttachment {
                view: depth,
                depth_ops: Some(Default::default()),
                stencil_ops: None,
            }),
            ..Default::default()
        });
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &self.bindings, &[]);
        pass.draw(0..36, 0..THINGS);
        drop(pass);
        encoder.finish()
    }
}
