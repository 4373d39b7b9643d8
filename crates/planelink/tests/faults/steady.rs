//! What a link costs once it is running, and while it is idle.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use planelink::{Delivery, Memory, Route};
use planelink_test_driver::Flavour;

use crate::rig::{FLAVOURS, Left, Recorder, Rig, Setup, any, stand_in};
use crate::scene::{SIZE, Scene, Textures};

/// Counts what Rust code in this program allocates, on every thread. Drivers, real or not, have their own allocators.
struct Counting;

static ALLOCATIONS: AtomicU64 = AtomicU64::new(0);

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: it passes every call on to the system's allocator. Growing a block counts too, as it goes through `alloc`.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Ordering::Relaxed);
        // SAFETY: the caller's duties are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's duties are the same.
        unsafe { System.dealloc(block, layout) }
    }
}

/// Runs `round` until its pools are full, and then checks that more rounds make nothing.
fn assert_steady(rig: &Rig, call: &str, mut round: impl FnMut()) {
    let created = || rig.stand_in.as_ref().map(|stand_in| stand_in.report().created);
    (0..4).for_each(|_| round());
    let objects = created();
    let allocations = ALLOCATIONS.load(Ordering::Relaxed);
    (0..12).for_each(|_| round());
    assert_eq!(ALLOCATIONS.load(Ordering::Relaxed) - allocations, 0, "heap allocations by {call} on {}", rig.setup);
    assert_eq!(created(), objects, "driver objects by {call} on {}", rig.setup);
}

fn frames_make_nothing(rig: &Rig) -> Left {
    let (recorder, mut scene) = (Recorder::new(&rig.gpu), Scene::new(rig, rig.options().timing(true)).unwrap());
    // A game rotates its textures.
    let textures = [(); 3].map(|()| Textures::new(rig, SIZE).unwrap());
    let [first, second] = [recorder.begin(), recorder.begin()];
    [first, second].into_iter().for_each(|commands| recorder.submit(commands));
    let Scene { link, work, planes, step, .. } = &mut scene;

    // Split frames come first: they hold every slot at once, however fast the work is.
    assert_steady(rig, "a split frame", || {
        recorder.wait_idle();
        let [inputs, outputs] = [first, second].map(|commands| recorder.restart(commands));
        // SAFETY: the commands are open, and each frame has its own textures.
        let record =
            |set: &Textures| unsafe { link.record_inputs(inputs, work, &set.bind(*planes), Delivery::SameFrame) };
        let tickets = textures.each_ref().map(record).map(Result::unwrap);
        recorder.submit(inputs);
        for ticket in &tickets {
            link.submit_work(ticket).unwrap();
            // SAFETY: the commands are open, and the work has been joined.
            unsafe { link.record_outputs(outputs, ticket, &[]) }.unwrap();
        }
        recorder.submit(outputs);
        tickets.iter().for_each(|ticket| _ = link.wait(ticket.frame()).unwrap());
    });
    assert_steady(rig, "submit", || {
        step.set(7);
        let frames = [0, 1, 2, 0, 1, 2].map(|index| link.submit(work, &textures[index].bind(*planes)).unwrap());
        link.wait(frames[5]).unwrap();
    });
    if rig.setup.is_inline() {
        assert_steady(rig, "record", || {
            recorder.wait_idle();
            let commands = recorder.restart(first);
            // SAFETY: the commands are open, and are submitted once.
            let tickets =
                textures.each_ref().map(|set| unsafe { link.record(commands, work, &set.bind(*planes)) }.unwrap());
            recorder.submit(commands);
            tickets.iter().for_each(|ticket| _ = link.wait(ticket.frame()).unwrap());
        });
    }
    scene.frame().unwrap();
    Left::Nothing
}

#[test]
fn frames_make_no_allocation_and_no_driver_object() {
    crate::child::alone(test_name!(frames_make_no_allocation_and_no_driver_object), || {
        for flavour in FLAVOURS {
            for setup in Setup::all(flavour) {
                frames_make_nothing(&Rig::open(&stand_in(flavour), setup, false).unwrap());
            }
        }
    });
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn frames_make_no_allocation_on_the_gpu() {
    crate::child::alone(test_name!(frames_make_no_allocation_on_the_gpu), || {
        crate::rig::on_gpu(any, frames_make_nothing)
    });
}

#[test]
fn a_plane_has_at_most_one_copy_for_each_frame_in_flight() {
    crate::rig::on_stand_ins(any, |rig| {
        const FRAMES: u64 = 2;
        let allocations = || rig.stand_in().report().calls_to("vkAllocateMemory");
        let mut scene = Scene::new(rig, rig.options().frames_in_flight(FRAMES as usize)).unwrap();
        let (before, bindings) = (allocations(), scene.textures.bind(scene.planes));
        (0..20).for_each(|_| _ = scene.link.submit(&scene.work, &bindings).unwrap());
        scene.link.drain().unwrap();
        let copies_of_each = match rig.setup.route.memory() {
            Memory::Image => 0..=0,
            _ if rig.setup.is_inline() => 1..=1,
            _ => 1..=FRAMES,
        };
        let copies = allocations() - before;
        assert!(copies % 2 == 0 && copies_of_each.contains(&(copies / 2)), "{copies} copies of two planes");
        Left::Nothing
    });
}

/// For each of the link's threads, the kernel's count of its time on a CPU and of its wake-ups.
fn thread_activity() -> Vec<String> {
    let read = |task: &std::path::Path, file| std::fs::read_to_string(task.join(file)).unwrap_or_default();
    let tasks = std::fs::read_dir("/proc/self/task").unwrap().map(|task| task.unwrap().path());
    let activity = |task: std::path::PathBuf| {
        let (status, stat) = (read(&task, "status"), read(&task, "stat"));
        let state_and_times = stat.split(' ').enumerate().filter(|field| matches!(field.0, 2 | 13 | 14));
        let switches = status.lines().filter(|line| line.contains("ctxt_switches"));
        state_and_times.map(|field| field.1).chain(switches).collect::<Vec<_>>().join(" ")
    };
    tasks.filter(|task| read(task, "comm").starts_with("planelink-")).map(activity).collect()
}

#[test]
fn an_idle_link_uses_no_cpu() {
    crate::child::alone(test_name!(an_idle_link_uses_no_cpu), || {
        for (route, threads) in [(Route::BUFFER_WORKER, 2), (Route::BUFFER_SEMAPHORE, 1)] {
            let rig = Rig::on(Flavour::Cuda, route);
            let mut scene = Scene::new(&rig, rig.options()).unwrap();
            scene.frame().unwrap();
            // A thread that spins or ticks is never the same twice. One that sleeps is, once it has dozed off.
            let asleep = (0..60).any(|_| {
                let before = thread_activity();
                assert_eq!(before.len(), threads);
                std::thread::sleep(Duration::from_millis(500));
                before == thread_activity() && before.iter().all(|thread| thread.starts_with('S'))
            });
            assert!(asleep, "on {route}: {:?}", thread_activity());
            scene.frame().unwrap();
        }
    });
}
