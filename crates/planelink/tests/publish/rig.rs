//! A renderer that publishes an input and an output, and a consumer that copies one to the other.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use ash::vk;
use planelink::{
    Compute, Format, FrameId, Link, Options, Plane, PlaneDesc, Result, Route, Work,
    driver::Stream,
    publish::{Consumer, ConsumerOptions, Frame, FramePlane, Mode},
    vulkan::{Headless, Readback, Submission, Texture},
};
use planelink_test_driver::{Flavour, StandIn};

pub const PATIENCE: Duration = Duration::from_secs(60);
/// Its rows are padded.
pub const SIZE: [u32; 2] = [13, 7];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Way {
    Cpu,
    CudaStandIn,
    HipStandIn,
    Nvidia,
}

pub struct Rig {
    pub gpu: Headless,
    pub name: String,
    pub route: Route,
    pub stand_in: Option<StandIn>,
    compute: Compute,
}

pub fn unique_name() -> String {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    format!("test-{}-{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed))
}

impl Rig {
    pub fn run(way: Way, case: impl FnOnce(&Self)) {
        let (compute, route, flavour) = match way {
            Way::Cpu => (Compute::Cpu, Route::HOST_WORKER, None),
            Way::CudaStandIn => (Compute::Cuda, Route::BUFFER_SEMAPHORE, Some(Flavour::Cuda)),
            Way::HipStandIn => (Compute::Hip, Route::BUFFER_WORKER, Some(Flavour::Hip7)),
            Way::Nvidia => (Compute::Cuda, Route::BUFFER_SEMAPHORE, None),
        };
        let stand_in = flavour.map(StandIn::new);
        let messages = Arc::new(Mutex::new(Vec::new()));
        let heard = messages.clone();
        let builder =
            Headless::builder().validation(move |id, text| heard.lock().unwrap().push(format!("{id}: {text}")));
        // SAFETY: the stand-in is ours.
        let gpu = stand_in
            .iter()
            .fold(builder, |builder, stand_in| unsafe { builder.layer(stand_in.layer()) })
            .open()
            .unwrap();
        let rig = Self { gpu, name: unique_name(), route, stand_in, compute };
        case(&rig);
        drop(rig.gpu);
        assert_eq!(*messages.lock().unwrap(), [""; 0]);
        rig.stand_in.inspect(|stand_in| stand_in.report().assert_clean());
    }

    pub fn link(&self, options: Options) -> Link {
        // SAFETY: the stand-in is ours.
        let options =
            self.stand_in.iter().fold(options, |options, stand_in| unsafe { options.driver(stand_in.path()) });
        self.gpu.device().link(options.compute(self.compute)).unwrap()
    }

    pub fn publish(&self, mode: Mode, timeout: Duration) -> Renderer<'_> {
        let mut link = self.link(Options::new().timeout(timeout));
        let [width, height] = SIZE;
        let input = link.plane(PlaneDesc::input("input", Format::Rgba8Unorm, width, height)).unwrap();
        let output = link.plane(PlaneDesc::output("output", Format::Rgba8Unorm, width, height)).unwrap();
        let work = link.publish(&self.name, &[input, output], mode).unwrap();
        Renderer { gpu: &self.gpu, link, work, input, output, size: SIZE, textures: textures(&self.gpu, SIZE) }
    }

    pub fn options(&self) -> ConsumerOptions {
        let options = ConsumerOptions::new().timeout(PATIENCE);
        // SAFETY: the stand-in is a driver of the rig's back end.
        self.stand_in.iter().fold(options, |options, stand_in| unsafe { options.driver(stand_in.path()) })
    }

    pub fn connect(&self) -> Consumer {
        Consumer::connect(&self.name, self.options()).unwrap()
    }

    /// Checks that a new consumer can connect and serve.
    pub fn serve_one(&self, renderer: &mut Renderer<'_>) {
        let (consumer, mut frame, drawn) = self.first_frame(renderer, 77);
        let streams = Copier::new(&consumer);
        streams.copy(&mut frame);
        frame.release().unwrap();
        assert_eq!(renderer.result(drawn).unwrap(), renderer.picture(77));
    }

    /// Connects, and draws one frame for the consumer to hold.
    pub fn first_frame(&self, renderer: &mut Renderer<'_>, seed: u8) -> (Consumer, Frame, Drawn) {
        let mut consumer = self.connect();
        let (frame, drawn) = renderer.hand_to(&mut consumer, |renderer| renderer.draw(seed).unwrap());
        (consumer, frame, drawn)
    }
}

fn textures(gpu: &Headless, [width, height]: [u32; 2]) -> [Texture; 2] {
    [(); 2].map(|()| gpu.texture(Format::Rgba8Unorm, width, height).unwrap())
}

pub struct Renderer<'a> {
    gpu: &'a Headless,
    pub link: Link,
    pub work: Work,
    pub input: Plane,
    pub output: Plane,
    size: [u32; 2],
    pub textures: [Texture; 2],
}

pub struct Drawn(pub FrameId, pub Readback);

impl Renderer<'_> {
    pub fn picture(&self, seed: u8) -> Vec<u8> {
        (0..self.size[0] * self.size[1] * 4).map(|at| (at % 251) as u8 ^ seed).collect()
    }

    pub fn resize(&mut self, size: [u32; 2]) {
        [self.input, self.output].iter().for_each(|plane| self.link.resize(*plane, size[0], size[1]).unwrap());
        (self.size, self.textures) = (size, textures(self.gpu, size));
    }

    pub fn await_consumer(&self) {
        self.link.wait_for_consumer(&self.work, PATIENCE).unwrap();
    }

    /// Draws once a new consumer has asked, and returns the frame that it gets.
    pub fn hand_to<T>(&mut self, consumer: &mut Consumer, draw: impl FnOnce(&mut Self) -> T) -> (Frame, T) {
        std::thread::scope(|scope| {
            let taking = scope.spawn(|| consumer.next_frame().unwrap().unwrap());
            self.await_consumer();
            let drawn = draw(self);
            (taking.join().unwrap(), drawn)
        })
    }

    pub fn draw(&mut self, seed: u8) -> Result<Drawn> {
        self.draw_after(seed, &[])
    }

    pub fn draw_after(&mut self, seed: u8, waits: &[(vk::Semaphore, u64)]) -> Result<Drawn> {
        self.gpu.write(&self.textures[0], &self.picture(seed))?;
        let bindings = [self.input.bind(&self.textures[0]), self.output.bind(&self.textures[1])];
        // SAFETY: the semaphores are a gate's, which outlives the frame.
        let frame = unsafe { self.link.submit_with(Submission::new().wait(waits), &self.work, &bindings) }?;
        Ok(Drawn(frame, self.gpu.read(&self.textures[1])?))
    }

    /// The frame's output or its failure. Either way the queue has gone on.
    pub fn result(&mut self, Drawn(frame, readback): Drawn) -> Result<Vec<u8>> {
        let output = readback.wait().unwrap();
        self.link.wait(frame).map(|_| output)
    }
}

/// A timeline with which a test holds the queue back.
pub struct Gate<'a>(&'a Headless, pub vk::Semaphore);

impl<'a> Gate<'a> {
    pub fn new(gpu: &'a Headless) -> Self {
        let mut timeline = vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
        let info = vk::SemaphoreCreateInfo::default().push_next(&mut timeline);
        // SAFETY: the device has timelines.
        Self(gpu, unsafe { gpu.raw_device().create_semaphore(&info, None) }.unwrap())
    }

    pub fn open(&self) {
        // Frames wait for 1. Once a consumer has signalled in the queue's place, the layer takes that as reached.
        let info = vk::SemaphoreSignalInfo::default().semaphore(self.1).value(2);
        // SAFETY: only the host signals it, and only once.
        unsafe { self.0.raw_device().signal_semaphore(&info) }.unwrap();
    }
}

impl Drop for Gate<'_> {
    fn drop(&mut self) {
        let device = self.0.raw_device();
        if !std::thread::panicking() {
            // SAFETY: the queue is ours meanwhile, and then has finished with the semaphore.
            self.0.with_queue(|queue| unsafe {
                device.queue_wait_idle(queue).unwrap();
                device.destroy_semaphore(self.1, None);
            });
        }
    }
}

/// The consumer's work. On a GPU it takes turns between two streams.
pub struct Copier(Option<[Stream; 2]>);

impl Copier {
    pub fn new(consumer: &Consumer) -> Self {
        Self(consumer.context().map(|context| [(); 2].map(|()| Stream::new(context).unwrap())))
    }

    pub fn stream(&self, frame: &mut Frame) -> Option<&Stream> {
        let stream = &self.0.as_ref()?[frame.number() as usize % 2];
        // SAFETY: the stream is of the consumer's context, and each test keeps it for longer than the frame.
        unsafe { frame.use_stream(stream.raw()) }.unwrap();
        Some(stream)
    }

    pub fn copy(&self, frame: &mut Frame) {
        let [from, to] = ["input", "output"].map(|name| frame.plane(name).unwrap());
        // SAFETY: the planes have the same layout, and the frame is held.
        unsafe {
            match self.stream(frame) {
                Some(stream) => stream.copy(to.address(), from.address(), span(&from)).unwrap(),
                None => (to.address() as *mut u8).copy_from(from.address() as *const u8, span(&from)),
            }
        }
    }

    pub fn read(&self, frame: &mut Frame, plane: &FramePlane) -> Vec<u8> {
        let mut bytes = vec![0; span(plane)];
        // SAFETY: both are this long, and the copy is over before the call is.
        unsafe {
            match self.stream(frame) {
                Some(stream) => {
                    stream.download(bytes.as_mut_ptr(), plane.address(), bytes.len()).and(stream.synchronize()).unwrap()
                }
                None => bytes.as_mut_ptr().copy_from(plane.address() as *const u8, bytes.len()),
            }
        }
        bytes
    }

    pub fn fill(&self, frame: &mut Frame, name: &str, byte: u8) {
        let plane = frame.plane(name).unwrap();
        // SAFETY: the range is the plane, and the frame is held.
        unsafe {
            match self.stream(frame) {
                Some(stream) => stream.fill(plane.address(), byte, span(&plane)).unwrap(),
                None => (plane.address() as *mut u8).write_bytes(byte, span(&plane)),
            }
        }
    }

    /// Copies every frame until the link closes, and returns their numbers.
    pub fn serve(mut consumer: Consumer) -> Vec<u64> {
        let (copier, mut numbers) = (Self::new(&consumer), Vec::new());
        while let Some(mut frame) = consumer.next_frame().unwrap() {
            numbers.push(frame.number());
            copier.copy(&mut frame);
            frame.release().unwrap();
        }
        numbers
    }
}

fn span(plane: &FramePlane) -> usize {
    (plane.channel_stride() * u64::from(plane.info().format.channels())).max((plane.pitch() * plane.height()).into())
        as usize
}

/// Repeats `attempt` until it gives something.
pub fn eventually<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let started = std::time::Instant::now();
    loop {
        if let Some(outcome) = attempt() {
            return outcome;
        }
        assert!(started.elapsed() < PATIENCE, "it never happened");
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[track_caller]
pub fn assert_error<T>(result: Result<T>, kind: planelink::ErrorKind, words: &str) {
    let error = result.map(drop).unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
}
