//! A Vulkan program that knows nothing of planelink. It presents a pattern to headless surfaces until its input ends.

#![allow(clippy::undocumented_unsafe_blocks, reason = "the validation layer checks these calls")]

mod window;

use std::{
    io::Read,
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use ash::{ext, khr, vk};
use clap::{Parser, ValueEnum};
use window::{Gpu, Window};

const WARM_UP: Duration = Duration::from_millis(500);

#[derive(Parser)]
struct Args {
    /// The number of a VkFormat
    #[arg(long, default_value_t = vk::Format::B8G8R8A8_UNORM.as_raw())]
    format: i32,
    #[arg(long)]
    hdr10: bool,
    /// Its minor version of Vulkan
    #[arg(long, default_value_t = 0)]
    minor: u32,
    /// Ask for features as DXVK does, in a chain that is read-only, and give swapchains a list of formats
    #[arg(long)]
    chain: bool,
    /// Each has a thread
    #[arg(long, default_value_t = 1)]
    devices: u32,
    /// Of each device. They are presented in one call
    #[arg(long, default_value_t = 1)]
    windows: u32,
    #[arg(long, value_enum, default_value_t = Presenter::Same)]
    queue: Presenter,
    #[arg(long)]
    no_semaphore: bool,
    /// Destroy a swapchain before its successor is made
    #[arg(long)]
    no_old: bool,
    /// Present a swapchain once more after it has been destroyed, as Zink can at its end
    #[arg(long)]
    late_present: bool,
    /// Exit with this status, and destroy nothing
    #[arg(long)]
    abandon: Option<i32>,
    /// Draw clears, and print the median times of this many presents
    #[arg(long)]
    time: Option<u32>,
    /// Time nothing until the file that PLANELINK_LOG names has this
    #[arg(long)]
    until: Option<String>,
    /// Keep the thread busy between frames, where it would sleep
    #[arg(long)]
    spin: bool,
    /// Only print the manifest of the display
    #[arg(long)]
    manifest: bool,
}

/// The queue that presents.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Presenter {
    Same,
    /// The same, by vkGetDeviceQueue2
    Described,
    /// Two of one family, in turn
    Alternating,
    Compute,
}

static HAS_ENDED: AtomicBool = AtomicBool::new(false);

struct ReadOnly<T>(T);
unsafe impl<T> Sync for ReadOnly<T> {}

static VULKAN12: ReadOnly<vk::PhysicalDeviceVulkan12Features<'_>> = ReadOnly(vk::PhysicalDeviceVulkan12Features {
    s_type: vk::StructureType::PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
    host_query_reset: vk::TRUE,
    ..unsafe { std::mem::zeroed() }
});
static FEATURES: ReadOnly<vk::PhysicalDeviceFeatures2<'_>> = ReadOnly(vk::PhysicalDeviceFeatures2 {
    s_type: vk::StructureType::PHYSICAL_DEVICE_FEATURES_2,
    p_next: (&raw const VULKAN12).cast_mut().cast(),
    ..unsafe { std::mem::zeroed() }
});

fn main() {
    let args = &Args::parse();
    if args.manifest {
        return println!("{}", planelink_test_display::manifest());
    }
    std::thread::spawn(|| {
        let _ = std::io::stdin().read(&mut [0]);
        HAS_ENDED.store(true, Ordering::SeqCst);
    });
    unsafe {
        let entry = &ash::Entry::load().unwrap();
        let names = [khr::surface::NAME, ext::headless_surface::NAME, ext::swapchain_colorspace::NAME]
            .map(|name| name.as_ptr());
        let application = vk::ApplicationInfo::default().api_version(vk::make_api_version(0, 1, args.minor, 0));
        let mut info = vk::InstanceCreateInfo::default().enabled_extension_names(&names[..2 + usize::from(args.hdr10)]);
        if args.minor > 0 {
            info = info.application_info(&application);
        }
        let instance = &entry.create_instance(&info, None).unwrap();
        let headless = ext::headless_surface::Instance::new(entry, instance);
        let surfaces = Vec::from_iter(
            (0..args.devices * args.windows)
                .map(|_| headless.create_headless_surface(&Default::default(), None).unwrap()),
        );
        std::thread::scope(|scope| {
            for share in surfaces.chunks(args.windows as usize) {
                scope.spawn(move || play(args, &open(args, entry, instance), share));
            }
        });
        if let Some(status) = args.abandon {
            std::process::exit(status);
        }
        surfaces
            .into_iter()
            .for_each(|surface| khr::surface::Instance::new(entry, instance).destroy_surface(surface, None));
        instance.destroy_instance(None);
    }
    let threads = std::fs::read_dir("/proc/self/task")
        .unwrap()
        .flatten()
        .flat_map(|task| std::fs::read_to_string(task.path().join("comm")));
    let ours = threads.filter(|name| name.starts_with("planelink"));
    assert_eq!(Vec::from_iter(ours), [""; 0]);
}

unsafe fn open(args: &Args, entry: &ash::Entry, instance: &ash::Instance) -> Gpu {
    unsafe {
        let all = instance.enumerate_physical_devices().unwrap().into_iter();
        let is_cpu = |physical: &_| {
            instance.get_physical_device_properties(*physical).device_type == vk::PhysicalDeviceType::CPU
        };
        let physical = all.min_by_key(is_cpu).unwrap();
        let kinds =
            instance.get_physical_device_queue_family_properties(physical).into_iter().map(|family| family.queue_flags);
        let compute = (0..)
            .zip(kinds)
            .find(|(_, kind)| kind.contains(vk::QueueFlags::COMPUTE) && !kind.contains(vk::QueueFlags::GRAPHICS));
        let places = match args.queue {
            Presenter::Same | Presenter::Described => [(0, 0); 2],
            Presenter::Alternating => [(0, 0), (0, 1)],
            Presenter::Compute => [(0, 0), (compute.unwrap().0, 0)],
        };
        let mut families = Vec::from(places.map(|place| place.0));
        families.dedup();
        let priorities = &[1.0; 2][..=places[1].1 as usize];
        let queues = Vec::from_iter(families.iter().map(|family| {
            vk::DeviceQueueCreateInfo::default().queue_family_index(*family).queue_priorities(priorities)
        }));
        let names = [khr::swapchain::NAME.as_ptr(), khr::swapchain_mutable_format::NAME.as_ptr()];
        let mut info = vk::DeviceCreateInfo::default()
            .queue_create_infos(&queues)
            .enabled_extension_names(&names[..=args.chain.into()]);
        if args.chain {
            info.p_next = (&raw const FEATURES).cast();
        }
        let device = instance.create_device(physical, &info, None).unwrap();
        let queues = places.map(|(family, index)| match args.queue {
            Presenter::Described => device.get_device_queue2(&Default::default()),
            _ => device.get_device_queue(family, index),
        });
        Gpu {
            surfaces: khr::surface::Instance::new(entry, instance),
            swapchains: khr::swapchain::Device::new(instance, &device),
            memory: instance.get_physical_device_memory_properties(physical),
            tick_ns: instance.get_physical_device_properties(physical).limits.timestamp_period.into(),
            physical,
            device,
            queues,
            families,
        }
    }
}

unsafe fn play(args: &Args, gpu: &Gpu, surfaces: &[vk::SurfaceKHR]) {
    unsafe {
        let (mut windows, mut started, mut cpu_us) =
            (Vec::from_iter(surfaces.iter().map(|surface| Window::new(gpu, *surface))), Instant::now(), Vec::new());
        let timed = args.time.unwrap_or(1);
        let info = vk::QueryPoolCreateInfo::default().query_type(vk::QueryType::TIMESTAMP).query_count(2 * timed);
        let stamps = gpu.device.create_query_pool(&info, None).unwrap();
        let mut awaited = args.until.as_ref();
        for number in 0.. {
            if let Some(words) = awaited {
                let log = std::fs::read_to_string(std::env::var_os("PLANELINK_LOG").unwrap()).unwrap_or_default();
                (awaited, started) = (awaited.filter(|_| !log.contains(words)), Instant::now());
            }
            if args.time.map_or(HAS_ENDED.load(Ordering::SeqCst), |count| cpu_us.len() == count as usize) {
                break;
            }
            let stamp =
                (args.time.is_some() && started.elapsed() > WARM_UP).then_some((stamps, 2 * cpu_us.len() as u32));
            let queue = gpu.queues[usize::from(args.queue != Presenter::Alternating || number % 2 == 1)];
            // With no semaphore, only the order of one queue can hold the present back.
            let drawing = if args.no_semaphore { queue } else { gpu.queues[0] };
            let drawn = Vec::from_iter(windows.iter_mut().filter_map(|window| window.draw(args, gpu, drawing, stamp)));
            if drawn.is_empty() {
                std::thread::sleep(Duration::from_millis(5));
                continue;
            }
            let (swapchains, indices, mut waits): (Vec<_>, Vec<_>, Vec<_>) = drawn.into_iter().collect();
            waits.retain(|_| !args.no_semaphore);
            let info =
                vk::PresentInfoKHR::default().swapchains(&swapchains).image_indices(&indices).wait_semaphores(&waits);
            let called = Instant::now();
            gpu.swapchains.queue_present(queue, &info).unwrap();
            cpu_us.extend(stamp.map(|_| called.elapsed().as_secs_f64() * 1e6));
        }
        if args.abandon.is_some() {
            return;
        }
        gpu.device.device_wait_idle().unwrap();
        if args.time.is_some() {
            let mut ticks = vec![0u64; 2 * timed as usize];
            gpu.device.get_query_pool_results(stamps, 0, &mut ticks, vk::QueryResultFlags::TYPE_64).unwrap();
            let gaps =
                Vec::from_iter(ticks[1..].chunks_exact(2).map(|pair| (pair[1] - pair[0]) as f64 * gpu.tick_ns / 1e3));
            let [gap, cpu] =
                [gaps, cpu_us].map(|mut all| *all.select_nth_unstable_by(timed as usize / 2, f64::total_cmp).1);
            println!("between two frames {gap:.1} µs of GPU time; in a present {cpu:.2} µs of CPU time");
        }
        gpu.device.destroy_query_pool(stamps, None);
        windows.into_iter().for_each(|window| window.destroy(args, gpu));
        gpu.device.destroy_device(None);
    }
}
