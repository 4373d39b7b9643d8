//! Sharing with Vulkan by hand, with no link: export, import, map a range, and wait and signal on a stream.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use planelink::vulkan::ash::vk;
use planelink::vulkan::{Buffer, HandleKind, Headless, HeadlessBuilder, SharedBufferDesc, SharedSemaphore};
use planelink_driver::{Api, Context, Driver, ExternalMemory, ExternalSemaphore, MappedBuffer, SemaphoreKind, Stream};

use crate::work::read_words;

const BYTES: u64 = 10_000;
const PATIENCE_NS: u64 = 60_000_000_000;

/// Runs `check` on a validated device and its paired compute device.
fn on_a_pair(builder: HeadlessBuilder, driver: &Driver, check: impl FnOnce(&Headless, &Context)) {
    let messages = Arc::new(Mutex::new(Vec::new()));
    let heard = messages.clone();
    let gpu = builder.validation(move |id, text| heard.lock().unwrap().push(format!("{id}: {text}"))).open().unwrap();
    let ordinal = planelink::pair(gpu.device().info(), &driver.devices().unwrap()).unwrap().ordinal;
    check(&gpu, &Context::primary(driver, ordinal).unwrap());
    drop(gpu);
    assert_eq!(*messages.lock().unwrap(), [""; 0]);
}

fn map(context: &Context, buffer: &Buffer, offset: u64, bytes: u64) -> MappedBuffer {
    let exported = buffer.export().unwrap();
    // SAFETY: the exporter described its own memory, which is on this GPU.
    unsafe { ExternalMemory::import(context, exported.handle, exported.bytes, exported.dedicated) }
        .unwrap()
        .map_buffer(offset, bytes)
        .unwrap()
}

fn every_kind_of_buffer_is_shared(gpu: &Headless, context: &Context) {
    let stream = Stream::new(context).unwrap();
    for (host_visible, dedicated) in [(false, true), (false, false), (true, true), (true, false)] {
        println!("host-visible: {host_visible}, dedicated: {dedicated}");
        let desc = SharedBufferDesc::new(BYTES).host_visible(host_visible).dedicated(dedicated);
        let buffer = gpu.device().shared_buffer(desc).unwrap();
        let mut words: Vec<u32> = (0..BYTES as u32 / 4).collect();
        gpu.write(&buffer, bytemuck::cast_slice(&words)).unwrap();
        gpu.read(&buffer).unwrap().wait().unwrap();

        let range = map(context, &buffer, 4100, 40);
        assert_eq!(read_words(&stream, range.address(), 10).unwrap(), words[1025..1035]);
        // SAFETY: the range is mapped, Vulkan is idle, and the fill is waited for.
        unsafe { stream.fill(range.address(), 0xff, 40) }.unwrap();
        stream.synchronize().unwrap();
        words[1025..1035].fill(u32::MAX);
        assert!(gpu.read(&buffer).unwrap().wait().unwrap() == bytemuck::cast_slice::<_, u8>(&words));
        if host_visible {
            // SAFETY: the mapping has `BYTES`, and both sides are idle.
            assert_eq!(unsafe { buffer.mapped().add(4096).cast::<[u32; 2]>().read() }, [1024, u32::MAX]);
        }
    }
}

fn semaphore(
    gpu: &Headless,
    context: &Context,
    kind: SemaphoreKind,
    initial: u64,
) -> (ExternalSemaphore, SharedSemaphore) {
    let shared = gpu.device().shared_semaphore(kind, initial, HandleKind::Native).unwrap();
    // SAFETY: it is of this GPU and kind, and each test waits for its stream before dropping it.
    (unsafe { ExternalSemaphore::import(context, shared.export().unwrap(), kind) }.unwrap(), shared)
}

fn submit(gpu: &Headless, batch: vk::SubmitInfo<'_>) {
    // SAFETY: the callers' semaphores outlive the batch.
    gpu.with_queue(|queue| unsafe { gpu.raw_device().queue_submit(queue, &[batch], vk::Fence::null()) }).unwrap();
}

fn a_timeline_starts_at_its_value_and_holds_the_stream(gpu: &Headless, context: &Context) {
    let (imported, shared) = semaphore(gpu, context, SemaphoreKind::Timeline, 40);
    let (stream, device) = (Stream::new(context).unwrap(), gpu.raw_device());
    stream.wait(&imported, 40).and_then(|()| stream.synchronize()).unwrap();
    stream.wait(&imported, 41).and_then(|()| stream.signal(&imported, 50)).unwrap();
    std::thread::sleep(Duration::from_millis(50));
    let held = stream.is_idle();
    // SAFETY: the semaphore is alive, and its value only rises.
    unsafe {
        device.signal_semaphore(&vk::SemaphoreSignalInfo::default().semaphore(shared.raw()).value(41)).unwrap();
        stream.synchronize().unwrap();
        assert_eq!((held, device.get_semaphore_counter_value(shared.raw())), (Ok(false), Ok(50)));
        let (semaphores, values) = ([shared.raw()], [50]);
        device
            .wait_semaphores(&vk::SemaphoreWaitInfo::default().semaphores(&semaphores).values(&values), PATIENCE_NS)
            .unwrap();
    }
}

fn a_binary_pair_orders_both_sides(gpu: &Headless, context: &Context) {
    let [ready, done] = [(); 2].map(|()| semaphore(gpu, context, SemaphoreKind::Binary, 0));
    let buffer = gpu.device().shared_buffer(SharedBufferDesc::new(BYTES)).unwrap();
    let (range, stream) = (map(context, &buffer, 0, BYTES), Stream::new(context).unwrap());
    let half = BYTES as usize / 2;
    for round in 1..=5 {
        gpu.write(&buffer, &[vec![round; half], vec![0; half]].concat()).unwrap();
        submit(gpu, vk::SubmitInfo::default().signal_semaphores(&[ready.1.raw()]));
        stream.wait(&ready.0, 0).unwrap();
        // SAFETY: the halves are mapped and apart, and the semaphores keep Vulkan away meanwhile.
        unsafe { stream.copy(range.address() + half as u64, range.address(), half) }.unwrap();
        stream.signal(&done.0, 0).unwrap();
        let stages = [vk::PipelineStageFlags::ALL_COMMANDS];
        submit(gpu, vk::SubmitInfo::default().wait_semaphores(&[done.1.raw()]).wait_dst_stage_mask(&stages));
        assert!(gpu.read(&buffer).unwrap().wait().unwrap() == [round; BYTES as usize]);
    }
    stream.synchronize().unwrap();
}

#[cfg(target_os = "linux")]
mod stand_ins {
    use planelink_test_driver::{Flavour, StandIn};

    use super::*;

    fn on(flavour: Flavour, check: impl FnOnce(&Headless, &Context)) {
        let stand_in = StandIn::new(flavour);
        stand_in.configure("gpus=other,paired;latency_us=3000");
        // SAFETY: the stand-in is ours.
        let (builder, driver) =
            unsafe { (Headless::builder().layer(stand_in.layer()), Driver::open(None, stand_in.path())) };
        on_a_pair(builder, &driver.unwrap(), check);
        stand_in.report().assert_clean();
    }

    #[test]
    fn buffers() {
        for flavour in [Flavour::Cuda, Flavour::Hip6, Flavour::Hip7, Flavour::Zluda] {
            on(flavour, every_kind_of_buffer_is_shared);
        }
    }

    #[test]
    fn timeline() {
        on(Flavour::Cuda, a_timeline_starts_at_its_value_and_holds_the_stream);
    }

    #[test]
    fn binary_pair() {
        on(Flavour::Cuda, a_binary_pair_orders_both_sides);
    }
}

mod gpu {
    use super::*;

    macro_rules! on_the_gpu {
        ($($check:ident),*) => {$(
            #[test]
            #[ignore = "needs an NVIDIA GPU"]
            fn $check() {
                on_a_pair(Headless::builder(), &Driver::load(Api::Cuda).unwrap(), super::$check);
            }
        )*};
    }

    on_the_gpu!(
        every_kind_of_buffer_is_shared,
        a_timeline_starts_at_its_value_and_holds_the_stream,
        a_binary_pair_orders_both_sides
    );
}
