//! The three exports and the fence, each refused in turn, with frames sent through what is left.

use std::sync::{Arc, Mutex};

use super::{driver::Picky, *};
use crate::{
    ErrorKind, PlaneDesc, Route,
    d3d12::{Export, SharedBufferDesc, fence::Fence},
    timeline::Semaphore,
};

pub(super) const FORMAT: Format = Format::Rgba16Float;
pub(super) const SIZE: [u32; 2] = [45, 7];

pub(super) struct Rig {
    pub gpu: Headless,
    calls: Arc<Mutex<Vec<&'static str>>>,
}

pub(super) fn on_stand_in(compute: Compute) -> Options {
    // SAFETY: the library is this test, whose functions stand in for the driver.
    unsafe { options().driver(std::env::current_exe().unwrap()) }.compute(compute)
}

impl Rig {
    fn new(forced: Option<Export>, refuse: impl Fn(&[&'static str]) -> bool + Send + Sync + 'static) -> Self {
        let calls = Arc::<Mutex<Vec<_>>>::default();
        let system = Box::new(Picky { calls: calls.clone(), refuse: Box::new(refuse) });
        Self { gpu: Headless::builder().export(forced).open_with(system).unwrap(), calls }
    }

    pub fn refusing(refused: &'static [&str]) -> Self {
        Self::new(None, |calls| refused.contains(calls.last().unwrap()))
    }

    fn link(&self, compute: Compute, route: Option<Route>) -> crate::Result<Link> {
        self.gpu.device().link(on_stand_in(compute).route(route))
    }

    fn calls(&self) -> Vec<&'static str> {
        std::mem::take(&mut self.calls.lock().unwrap())
    }

    /// Sends changing frames through a stream, and returns their route.
    fn frames(&self, compute: Compute) -> Route {
        let mut link = self.link(compute, None).unwrap();
        let ([from, to], work) = stream_copy(&mut link);
        let [source, target] = [(); 2].map(|()| self.gpu.texture(FORMAT, SIZE[0], SIZE[1]).unwrap());
        let mut frame = |seed| {
            let bytes = noise(FORMAT, SIZE[0], SIZE[1], seed);
            self.gpu.write(&source, &bytes).unwrap();
            (
                link.submit(&work, &[from.bind(&source), to.bind(&target)]).unwrap(),
                bytes,
                self.gpu.read(&target).unwrap(),
            )
        };
        let frames: Vec<_> = (0..7).map(&mut frame).collect();
        let routes = frames.into_iter().map(|(frame, sent, received)| {
            assert!(received.wait().unwrap() == sent, "frame {} changed on {compute}", frame.number());
            link.wait(frame).unwrap().route
        });
        routes.reduce(|first, route| if route == first { first } else { panic!("{first} became {route}") }).unwrap()
    }
}

pub(super) fn stream_copy(link: &mut Link) -> ([Plane; 2], Work) {
    let [from, to] =
        [PlaneDesc::input("in", FORMAT, SIZE[0], SIZE[1]), PlaneDesc::output("out", FORMAT, SIZE[0], SIZE[1])]
            .map(|desc| link.plane(desc).unwrap());
    let work = link.stream_callback(&[(from, crate::View::Pointer), (to, crate::View::Pointer)], move |frame| {
        let (from, to) = (frame.plane(from)?, frame.plane(to)?);
        for y in 0..u64::from(SIZE[1]) {
            let row = |plane: &crate::DevicePlane<'_>| plane.address() + y * u64::from(plane.pitch());
            // SAFETY: both planes have this row.
            unsafe { frame.stream().copy(row(&to), row(&from), SIZE[0] as usize * 8) }?;
        }
        Ok(())
    });
    ([from, to], work.unwrap())
}

#[test]
fn each_export_is_tried_in_order_and_carries_frames() {
    let ladders: [(&[&str], &[&str]); 3] = [
        (&[], &["resource"]),
        (&["resource"], &["resource", "resource", "heap"]),
        (&["resource", "heap"], &["resource", "resource", "heap", "private device", "private resource", "open"]),
    ];
    for (refused, tried) in ladders {
        let rig = Rig::refusing(refused);
        rig.gpu.device().shared_buffer(SharedBufferDesc::new(100)).unwrap();
        assert_eq!(rig.calls(), tried);
    }
    for way in [Export::Committed, Export::Heap, Export::PrivateDevice] {
        for compute in [Compute::Cuda, Compute::Hip] {
            let rig = Rig::new(Some(way), |_| false);
            assert_eq!(rig.frames(compute), Route::BUFFER_SEMAPHORE, "{way} with {compute}");
            let calls = rig.calls();
            assert_eq!(
                [calls.contains(&"heap"), calls.contains(&"open")],
                [way == Export::Heap, way == Export::PrivateDevice]
            );
        }
    }
}

#[test]
fn a_committed_export_gets_a_second_try() {
    let rig = Rig::new(None, |calls| calls.len() == 1);
    rig.gpu.device().shared_buffer(SharedBufferDesc::new(100)).unwrap();
    assert_eq!(rig.calls(), ["resource", "resource"]);
}

#[test]
fn a_forced_export_does_not_fall_back() {
    let rig = Rig::new(Some(Export::Heap), |_| true);
    let error = rig.gpu.device().shared_buffer(SharedBufferDesc::new(100)).unwrap_err();
    assert_eq!(error.to_string(), "the device shares no memory (heap: heap failed with E_INVALIDARG 0x80070057)");
    assert_eq!(rig.calls(), ["heap"]);
}

#[test]
fn without_a_shared_fence_a_worker_waits() {
    for compute in [Compute::Cuda, Compute::Hip] {
        let rig = Rig::refusing(&["fence"]);
        assert_eq!(rig.frames(compute), Route::BUFFER_WORKER);
    }
}

#[test]
fn without_any_export_frames_go_through_the_host_and_each_refusal_is_named() {
    let cases: [&[&str]; 3] = [
        &["resource", "heap", "private device", "fence"],
        &["resource", "heap", "private resource"],
        &["resource", "heap", "open"],
    ];
    for refused in cases {
        let rig = Rig::refusing(refused);
        let error = rig.link(Compute::Cuda, Some(Route::BUFFER_WORKER)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unavailable);
        for part in
            ["committed: resource failed", "heap: heap failed", &format!("private-device: {} failed", refused[2])]
        {
            assert!(error.to_string().contains(part), "{error}");
        }
        assert_eq!(rig.frames(Compute::Hip), Route::HOST_WORKER);
    }
}

#[test]
fn exports_that_start_failing_later_fall_back_too() {
    let rig = Rig::new(None, |calls| calls.len() > 2);
    assert_eq!(rig.frames(Compute::Cuda), Route::HOST_WORKER);
}

#[test]
fn the_real_system_is_asked_and_its_refusals_are_reported() {
    let gpu = Headless::builder().open().unwrap();
    let under_wine = planelink_driver::wine::is_present();
    match gpu.device().shared_buffer(SharedBufferDesc::new(100)) {
        Ok(_) => assert!(!under_wine, "no Wine shares buffers"),
        Err(error) => assert!(
            under_wine && error.to_string().contains("committed: CreateSharedHandle failed with E_NOTIMPL"),
            "{error}"
        ),
    }
}

#[test]
fn hip_does_not_start_before_the_host_has_seen_the_inputs() {
    let rig = Rig::refusing(&[]);
    let (gpu, mut link) = (&rig.gpu, rig.link(Compute::Hip, Some(Route::BUFFER_SEMAPHORE)).unwrap());
    let ([from, to], work) = stream_copy(&mut link);
    let [source, target] = [(); 2].map(|()| gpu.texture(FORMAT, SIZE[0], SIZE[1]).unwrap());
    let (queue, bytes) = (&gpu.device().queue, noise(FORMAT, SIZE[0], SIZE[1], 1));
    let gate = Fence::new(&queue.device, D3D12_FENCE_FLAG_NONE).unwrap();
    gate.wait_on(&queue.raw, 1).unwrap();
    gpu.write(&source, &bytes).unwrap();
    let frame = link.submit(&work, &[from.bind(&source), to.bind(&target)]).unwrap();
    std::thread::sleep(Duration::from_millis(100));
    gate.signal(1).unwrap();
    link.wait(frame).unwrap();
    assert!(contents(gpu, &target) == bytes);
}

#[test]
fn a_shared_buffer_is_used_in_place() {
    let rig = Rig::refusing(&[]);
    let (gpu, mut link) = (&rig.gpu, rig.link(Compute::Cuda, None).unwrap());
    let (([from, to], work), bytes) = (stream_copy(&mut link), noise(FORMAT, SIZE[0], SIZE[1], 1));
    let [source, target] =
        [(); 2].map(|()| gpu.device().shared_buffer(SharedBufferDesc::new(bytes.len() as u64)).unwrap());
    gpu.write(&source, &bytes).unwrap();
    rig.calls();
    link.submit(&work, &[from.bind(&source), to.bind(&target)]).unwrap();
    assert!(gpu.read(&target).unwrap().wait().unwrap() == bytes);
    assert_eq!(rig.calls(), ["fence", "fence"], "no buffer should be made for a copy");
}
