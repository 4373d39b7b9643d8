//! The machines and routes that the tests run on.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use ash::vk;
use planelink::driver::{Api, Context, Driver};
use planelink::vulkan::{Headless, HeadlessBuilder};
use planelink::{Compute, Options, Route, Synchronization};
use planelink_test_driver::{Flavour, StandIn};

/// Long enough for a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// The validation layer counts the signals of a submission that failed, and objects when they come again.
const FALSE_ALARM: &str = "VUID-VkSubmitInfo-pSignalSemaphores-03242";

/// A route, and the kind of semaphore that it takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Setup {
    pub route: Route,
    pub binary: bool,
}

impl Setup {
    pub fn of(route: Route) -> Self {
        Self { route, binary: false }
    }

    /// Every route that a flavour has. A real GPU has CUDA's.
    pub fn all(flavour: Flavour) -> Vec<Self> {
        let routes = match flavour {
            Flavour::Cuda => Route::ALL,
            Flavour::Hip7 => &[Route::BUFFER_WORKER],
            _ => &[Route::BUFFER_WORKER, Route::HOST_WORKER],
        };
        let binary = (flavour == Flavour::Cuda).then_some(Self { route: Route::BUFFER_SEMAPHORE, binary: true });
        routes.iter().copied().map(Self::of).chain(binary).collect()
    }

    pub fn is_inline(self) -> bool {
        self.route.sync() == Synchronization::Inline
    }

    /// Whether the host can release the graphics queue from work that will not end.
    pub fn can_release(self) -> bool {
        !self.is_inline() && !self.binary
    }
}

impl std::fmt::Display for Setup {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{}", self.route, if self.binary { " (binary)" } else { "" })
    }
}

pub fn any(_: Setup) -> bool {
    true
}

pub const FLAVOURS: [Flavour; 4] = [Flavour::Cuda, Flavour::Hip6, Flavour::Hip7, Flavour::Zluda];

/// A Vulkan device with the compute device that is the same GPU, and the route to force.
#[derive(Clone)]
pub struct Rig {
    pub gpu: Headless,
    pub stand_in: Option<Arc<StandIn>>,
    pub setup: Setup,
    messages: Arc<Mutex<Vec<String>>>,
}

pub fn stand_in(flavour: Flavour) -> Arc<StandIn> {
    let stand_in = StandIn::new(flavour);
    stand_in.add_source(planelink_test_kernels::FAULTS.source);
    Arc::new(stand_in)
}

impl Rig {
    /// On a stand-in, with or without the validation layer.
    pub fn open(stand_in: &Arc<StandIn>, setup: Setup, validated: bool) -> planelink::Result<Self> {
        // SAFETY: the stand-in is ours.
        let builder = unsafe { Headless::builder().device(0).layer(stand_in.layer()) };
        Self::with(builder, Some(stand_in.clone()), setup, validated)
    }

    fn with(
        mut builder: HeadlessBuilder,
        stand_in: Option<Arc<StandIn>>,
        setup: Setup,
        validated: bool,
    ) -> planelink::Result<Self> {
        let messages = Arc::<Mutex<Vec<String>>>::default();
        let heard = messages.clone();
        if validated {
            builder = builder.validation(move |id, message| {
                if id != FALSE_ALARM {
                    heard.lock().unwrap().push(message.to_owned());
                }
            });
        }
        Ok(Self { gpu: builder.open()?, stand_in, setup, messages })
    }

    pub fn on(flavour: Flavour, route: Route) -> Self {
        Self::open(&stand_in(flavour), Setup::of(route), true).unwrap()
    }

    /// On an NVIDIA GPU. The validation layer would slow a soak, and hide how the driver reports a fault.
    pub fn real(setup: Setup, validated: bool) -> Self {
        // SAFETY: it depends only on Vulkan 1.1.
        let builder = unsafe { Headless::builder().device_extension(ash::ext::memory_budget::NAME) };
        let rig = Self::with(builder, None, setup, validated).unwrap();
        assert_eq!(rig.gpu.device().info().vendor, 0x10de, "{:?} is not NVIDIA's", rig.gpu);
        rig
    }

    pub fn stand_in(&self) -> &StandIn {
        self.stand_in.as_ref().unwrap()
    }

    pub fn options(&self) -> Options {
        let options = Options::new().route(self.setup.route).binary_semaphores(self.setup.binary).timeout(PATIENCE);
        match &self.stand_in {
            // SAFETY: the stand-in is ours.
            Some(stand_in) => unsafe { options.driver(stand_in.path()) },
            None => options.compute(Compute::Cuda),
        }
    }

    pub fn driver(&self) -> Driver {
        // SAFETY: the stand-in is ours.
        let open = |stand_in: &Arc<StandIn>| unsafe { Driver::open(None, stand_in.path()) };
        self.stand_in.as_ref().map_or_else(|| Driver::load(Api::Cuda), open).unwrap()
    }

    /// While it is held, links do not each pay for making the context anew.
    pub fn context(&self) -> Context {
        self.gpu.device().link(self.options().route(None)).unwrap().context().unwrap()
    }

    /// Frees what has been dropped.
    pub fn tidy(&self) {
        self.gpu.device().link(Options::new().compute(Compute::Cpu).timeout(PATIENCE)).unwrap().drain().unwrap();
    }

    /// Closes the device, and checks that no rule was broken and nothing leaked.
    #[track_caller]
    pub fn finish(self) {
        let Self { gpu, stand_in, messages, .. } = self;
        drop(gpu);
        assert_eq!(*messages.lock().unwrap(), [""; 0]);
        stand_in.iter().for_each(|stand_in| stand_in.report().assert_clean());
    }

    /// For a test after which the link has had to leak: checks only that no rule was broken.
    #[track_caller]
    pub fn assert_no_violation(&self) {
        assert_eq!(*self.messages.lock().unwrap(), [""; 0]);
        self.stand_in.iter().for_each(|stand_in| assert_eq!(stand_in.report().violations, [""; 0]));
    }
}

/// What a test expects to be left once its link is gone.
#[derive(PartialEq)]
pub enum Left {
    Nothing,
    /// The link could not know that its memory was free, and so kept it.
    Leaks,
}

pub fn on_stand_ins(filter: fn(Setup) -> bool, test: fn(&Rig) -> Left) {
    for flavour in FLAVOURS {
        for setup in Setup::all(flavour).into_iter().filter(|setup| filter(*setup)) {
            println!("{flavour:?} on {setup}");
            let rig = Rig::open(&stand_in(flavour), setup, true).unwrap();
            if test(&rig) == Left::Nothing { rig.finish() } else { rig.assert_no_violation() }
        }
    }
}

pub fn on_gpu(filter: fn(Setup) -> bool, test: fn(&Rig) -> Left) {
    let mut rig = Rig::real(Setup::of(Route::HOST_WORKER), true);
    let _context = rig.context();
    for setup in Setup::all(Flavour::Cuda).into_iter().filter(|setup| filter(*setup)) {
        println!("on {setup}");
        rig.setup = setup;
        test(&rig);
        rig.assert_no_violation();
    }
}

/// The application's own command buffers.
pub struct Recorder {
    gpu: Headless,
    pool: vk::CommandPool,
}

impl Recorder {
    pub fn new(gpu: &Headless) -> Self {
        let info = vk::CommandPoolCreateInfo::default().queue_family_index(gpu.queue_family());
        let info = info.flags(vk::CommandPoolCreateFlags::RESET_COMMAND_BUFFER);
        // SAFETY: the family is the queue's own.
        Self { gpu: gpu.clone(), pool: unsafe { gpu.raw_device().create_command_pool(&info, None) }.unwrap() }
    }

    pub fn begin(&self) -> vk::CommandBuffer {
        let info = vk::CommandBufferAllocateInfo::default().command_pool(self.pool).command_buffer_count(1);
        // SAFETY: the pool is the recorder's own.
        self.restart(unsafe { self.gpu.raw_device().allocate_command_buffers(&info) }.unwrap()[0])
    }

    pub fn restart(&self, commands: vk::CommandBuffer) -> vk::CommandBuffer {
        // SAFETY: the tests restart only command buffers that are not pending.
        unsafe { self.gpu.raw_device().begin_command_buffer(commands, &Default::default()) }.unwrap();
        commands
    }

    pub fn submit(&self, commands: vk::CommandBuffer) {
        let (device, commands) = (self.gpu.raw_device(), [commands]);
        // SAFETY: the tests submit only command buffers that are open.
        unsafe { device.end_command_buffer(commands[0]) }.unwrap();
        let batch = vk::SubmitInfo::default().command_buffers(&commands);
        // SAFETY: the commands have ended, and the queue is locked.
        self.gpu.with_queue(|queue| unsafe { device.queue_submit(queue, &[batch], vk::Fence::null()) }).unwrap();
    }

    pub fn wait_idle(&self) {
        // SAFETY: the queue is locked.
        self.gpu.with_queue(|queue| unsafe { self.gpu.raw_device().queue_wait_idle(queue) }).unwrap();
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.wait_idle();
            // SAFETY: the queue is idle.
            unsafe { self.gpu.raw_device().destroy_command_pool(self.pool, None) };
        }
    }
}
