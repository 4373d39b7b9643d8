//! The machines that the suite runs on, each under the validation layer.

use std::{
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use planelink::{
    Compute, Dispatch, Format, Launch, Link, Memory, Module, Options, Plane, Resource, Route, Shader, Synchronization,
    Work,
};
#[cfg(target_os = "linux")]
use planelink_test_driver::{Flavour, StandIn};

use crate::app::{Headless, HeadlessBuilder, Texture};

/// The same cases are part of the OpenGL tests. There every texture has a shadow copy that can be shared.
pub const IS_OPENGL: bool = matches!(env!("CARGO_CRATE_NAME").as_bytes(), b"opengl");
const PROTON_ROUTES: &[Route] = &[Route::IMAGE_INLINE, Route::BUFFER_INLINE, Route::BUFFER_WORKER, Route::HOST_WORKER];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub enum Kind {
    /// The CPU back end, with callbacks.
    Cpu,
    /// The same with the kernels' own source.
    CpuKernels,
    CudaStandIn,
    HipStandIn,
    ZludaStandIn,
    Nvidia,
    /// Shaders, on whatever device comes first.
    Shaders,
}

/// What the work does with its two planes.
#[derive(Clone, Copy)]
pub enum Job {
    CopyBits,
    CopyValues,
    Resample,
    /// See [`crate::data::stirred`].
    Stir,
}

pub struct Machine {
    pub kind: Kind,
    pub gpu: Headless,
    pub options: Options,
    /// Every route that the machine must have.
    pub routes: &'static [Route],
}

impl Machine {
    pub fn run(kind: Kind, case: fn(&Self)) {
        Self::run_with(kind, Headless::builder(), &[], case);
    }

    #[cfg_attr(not(target_os = "linux"), allow(unused_mut, unused_variables))]
    pub fn run_with(kind: Kind, mut builder: HeadlessBuilder, false_alarms: &'static [&str], case: impl FnOnce(&Self)) {
        let (compute, routes): (_, &[Route]) = match kind {
            Kind::Cpu | Kind::CpuKernels => (Compute::Cpu, &[Route::HOST_WORKER]),
            Kind::Shaders => (Compute::Cpu, &[Route::IMAGE_INLINE, Route::BUFFER_INLINE]),
            Kind::Nvidia if cfg!(windows) => (Compute::Cuda, PROTON_ROUTES),
            Kind::CudaStandIn | Kind::Nvidia => (Compute::Cuda, Route::ALL),
            Kind::HipStandIn => (Compute::Hip, &[Route::BUFFER_WORKER, Route::HOST_WORKER]),
            Kind::ZludaStandIn => (Compute::Zluda, &[Route::BUFFER_WORKER, Route::HOST_WORKER]),
        };
        let mut options = Options::new().compute(compute).timeout(Duration::from_secs(30));
        #[cfg(target_os = "linux")]
        let stand_in = match kind {
            Kind::CudaStandIn => Some(Flavour::Cuda),
            Kind::HipStandIn => Some(Flavour::Hip7),
            Kind::ZludaStandIn => Some(Flavour::Zluda),
            Kind::Cpu | Kind::CpuKernels | Kind::Nvidia | Kind::Shaders => None,
        }
        .map(StandIn::new);
        #[cfg(target_os = "linux")]
        if let Some(stand_in) = &stand_in {
            stand_in.add_source(planelink_test_kernels::SUITE.source);
            // SAFETY: the stand-in is ours.
            (builder, options) = unsafe { (builder.layer(stand_in.layer()), options.driver(stand_in.path())) };
        }

        let messages = Arc::new(Mutex::new(Vec::<String>::new()));
        let heard = messages.clone();
        #[cfg(not(windows))]
        let builder = builder.validation(move |id, text| {
            if !false_alarms.contains(&id) {
                println!("{id}: {text}");
                heard.lock().unwrap().push(id.to_owned());
            }
        });
        {
            let machine = Self { kind, gpu: builder.open().unwrap(), options, routes };
            // Holding the context spares each link the time to make it again.
            let _context = (kind == Kind::Nvidia).then(|| machine.link(None).context().unwrap());
            case(&machine);
        }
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

    pub fn link(&self, route: impl Into<Option<Route>>) -> Link {
        self.gpu.device().link(self.options.clone().route(route)).unwrap()
    }

    /// A link for each route, and for the semaphore routes another with binary semaphores.
    pub fn links(&self) -> impl Iterator<Item = (Route, Link)> {
        let binary = self.routes.iter().filter(|route| route.sync() == Synchronization::Semaphore);
        let ways = self.routes.iter().map(|route| (*route, false)).chain(binary.map(|route| (*route, true)));
        ways.map(|(route, binary)| {
            println!("{route}{}", if binary { ", binary" } else { "" });
            (route, self.gpu.device().link(self.options.clone().route(route).binary_semaphores(binary)).unwrap())
        })
    }

    /// One link for each way that texels can travel, for the cases that go through every format.
    pub fn links_by_memory(&self) -> impl Iterator<Item = (Route, Link)> {
        let repeats = |route: &Route| {
            self.kind == Kind::CudaStandIn && route.sync() == Synchronization::Worker && route.memory() != Memory::Host
        };
        self.routes.iter().filter(move |route| !repeats(route)).map(|route| (*route, self.link(*route)))
    }

    /// The formats that the device has textures of. It must have nearly all.
    pub fn formats(&self) -> Vec<Format> {
        let optional = [Format::R8Srgb, Format::Rg8Srgb, Format::D24UnormS8];
        let usable = |format: &Format| {
            // Wine's own Direct3D 12 has no depth plane, and vkd3d-proton may keep a format as a wider one.
            let optional = optional.contains(format) || cfg!(windows) && *format == Format::D32FloatS8;
            let optional = optional || IS_OPENGL && matches!(format, Format::Bgra8Unorm | Format::Bgra8Srgb);
            !optional || self.gpu.texture(*format, 1, 1).is_ok_and(|texture| texture.format() == *format)
        };
        Format::ALL.iter().copied().filter(usable).collect()
    }

    /// A texture that can take `route`, holding `contents`.
    pub fn texture(&self, route: Route, format: Format, [width, height]: [u32; 2], contents: &[u8]) -> Texture {
        let create = match self.kind {
            _ if needs_shared_textures(route) => Headless::shared_texture,
            Kind::Shaders => crate::app::exact_texture,
            _ => Headless::texture,
        };
        let texture = create(&self.gpu, format, width, height).unwrap();
        self.gpu.write(&texture, contents).unwrap();
        texture
    }

    pub fn read(&self, resource: &impl AsRef<Resource>) -> Vec<u8> {
        self.gpu.read(resource).unwrap().wait().unwrap()
    }

    pub fn code(&self) -> &'static [u8] {
        let compute = match self.kind {
            Kind::HipStandIn => planelink::Compute::Hip,
            Kind::ZludaStandIn => planelink::Compute::Zluda,
            _ => planelink::Compute::Cuda,
        };
        let suite = planelink_test_kernels::SUITE;
        planelink::Builds::new(suite.ptx, suite.linear_ptx, suite.amd).code(compute).unwrap()
    }

    pub fn module(&self) -> Module {
        static ON_CPU: OnceLock<Module> = OnceLock::new();
        let compile = || self.link(None).compile("suite.cu", planelink_test_kernels::SUITE.source).unwrap();
        if self.kind == Kind::CpuKernels {
            ON_CPU.get_or_init(compile).clone()
        } else {
            Module::new(self.code()).unwrap()
        }
    }

    pub fn launch(&self, entry: &str) -> Launch {
        Launch::new(&self.module(), entry)
    }

    /// The job as a kernel or a shader, or on the CPU back end as a callback.
    pub fn work(&self, link: &mut Link, job: Job, input: Plane, output: Plane) -> Work {
        self.try_work(link, job, input, output).unwrap()
    }

    pub fn try_work(&self, link: &mut Link, job: Job, input: Plane, output: Plane) -> planelink::Result<Work> {
        if self.kind == Kind::Cpu || self.kind == Kind::Shaders && link.forced_route() == Some(Route::HOST_WORKER) {
            return Ok(host_work(link, job, input, output));
        }
        let entry = ["copy_bits", "copy_values", "resample", "stir"][job as usize];
        if self.kind == Kind::Shaders {
            let shader = Shader::glsl_with(entry, planelink_test_kernels::SUITE_SHADERS, &[], &[(entry, "1")]).unwrap();
            // SAFETY: the header keeps every access within the planes.
            return unsafe { link.program([Dispatch::new(&shader).over(output).input(input).output(output).into()]) };
        }
        // SAFETY: the kernel header keeps every access within the planes.
        unsafe { link.kernels([self.launch(entry).over(output).argument(input).argument(output)]) }
    }
}

pub fn needs_shared_textures(route: Route) -> bool {
    route.memory() == Memory::Image && route.sync() != Synchronization::Inline
}

pub fn host_work(link: &mut Link, job: Job, input: Plane, output: Plane) -> Work {
    let work = link.host_callback(&[input, output], move |frame| {
        let source = if input == output { None } else { Some(frame.input(input)?) };
        let mut target = frame.output(output)?;
        let (width, height) = (target.as_plane().width() as f32, target.as_plane().height() as f32);
        match (job, source) {
            (Job::CopyValues, Some(source)) => target.fill(|x, y| source.load(x as i32, y as i32)),
            (Job::Resample, Some(source)) => {
                target.fill(|x, y| source.sample((x as f32 + 0.5) / width, (y as f32 + 0.5) / height))
            }
            _ => target.for_each_row(|y, row| {
                source.inspect(|source| row.copy_from_slice(source.row(y)));
                if matches!(job, Job::Stir) {
                    crate::data::stir_row(y, row);
                }
            }),
        }
        Ok(())
    });
    work.unwrap()
}
