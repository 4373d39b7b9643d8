//! Long runs. `PLANELINK_SOAK_FRAMES` and `PLANELINK_SOAK_CYCLES` say how long.

use std::time::Instant;

use ash::vk;
use planelink::vulkan::Texture;
use planelink::{Delivery, Format, Route, Synchronization};
use planelink_test_driver::Flavour;

use crate::rig::{Recorder, Rig, Setup, stand_in};
use crate::scene::{SIZE, Scene, Textures, assert_picture, picture};

/// Frames in flight at once, each in a chain of its own. They share the cost of a switch between contexts.
const CHAINS: usize = 16;
const MEBIBYTE: u64 = 1 << 20;

pub fn count(variable: &str) -> Option<u32> {
    std::env::var(variable).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{variable} is not a number")))
}

/// This process's use of device-local heaps, and of the others.
pub fn heap_usage(rig: &Rig) -> [u64; 2] {
    let mut budget = vk::PhysicalDeviceMemoryBudgetPropertiesEXT::default();
    let mut properties = vk::PhysicalDeviceMemoryProperties2::default().push_next(&mut budget);
    // SAFETY: the device has the extension.
    unsafe { rig.gpu.instance().get_physical_device_memory_properties2(rig.gpu.physical_device(), &mut properties) };
    let heaps = properties.memory_properties.memory_heaps;
    [true, false].map(|local| {
        let wanted = |heap: &usize| heaps[*heap].flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL) == local;
        (0..heaps.len()).filter(wanted).map(|heap| budget.heap_usage[heap]).sum()
    })
}

/// What must stay flat.
#[derive(Debug)]
pub struct Usage {
    descriptors: usize,
    host_bytes: u64,
    vulkan_bytes: u64,
    stand_in_objects: usize,
}

impl Usage {
    pub fn now(rig: &Rig) -> Self {
        rig.tidy();
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let resident = status.split("VmRSS:").nth(1).and_then(|rest| rest.split_whitespace().next()).unwrap();
        Self {
            descriptors: std::fs::read_dir("/proc/self/fd").unwrap().count(),
            host_bytes: resident.parse::<u64>().unwrap() * 1024,
            vulkan_bytes: if rig.stand_in.is_none() { heap_usage(rig).iter().sum() } else { 0 },
            stand_in_objects: rig.stand_in.as_ref().map_or(0, |stand_in| stand_in.report().live.len()),
        }
    }

    /// The allowances are for the pools of allocators and drivers, and do not grow with the run.
    #[track_caller]
    pub fn assert_flat(&self, rig: &Rig, what: std::fmt::Arguments<'_>) {
        let now = Self::now(rig);
        println!("measured: {what}: {self:?} became {now:?}");
        assert!(now.descriptors <= self.descriptors && now.stand_in_objects <= self.stand_in_objects);
        assert!(
            now.host_bytes <= self.host_bytes + 32 * MEBIBYTE && now.vulkan_bytes <= self.vulkan_bytes + 8 * MEBIBYTE
        );
    }
}

/// The renderer's part: it draws each input just before its frame, and takes each output just after.
fn copy<'a>(rig: &Rig, commands: vk::CommandBuffer, pairs: impl Iterator<Item = (&'a Texture, &'a Texture)>) {
    let (device, all, general) = (rig.gpu.raw_device(), vk::PipelineStageFlags::ALL_COMMANDS, vk::ImageLayout::GENERAL);
    let access = vk::AccessFlags::MEMORY_READ | vk::AccessFlags::MEMORY_WRITE;
    let barrier = [vk::MemoryBarrier::default().src_access_mask(access).dst_access_mask(access)];
    let layer = vk::ImageSubresourceLayers::default().aspect_mask(vk::ImageAspectFlags::COLOR).layer_count(1);
    let extent = vk::Extent3D { width: SIZE[0], height: SIZE[1], depth: 1 };
    let whole = [vk::ImageCopy::default().src_subresource(layer).dst_subresource(layer).extent(extent)];
    // SAFETY: the commands are open, and the textures have transfer usage and rest in this layout.
    unsafe {
        device.cmd_pipeline_barrier(commands, all, all, vk::DependencyFlags::empty(), &barrier, &[], &[]);
        for (from, to) in pairs {
            device.cmd_copy_image(commands, from.raw(), general, to.raw(), general, &whole);
        }
        device.cmd_pipeline_barrier(commands, all, all, vk::DependencyFlags::empty(), &barrier, &[], &[]);
    }
}

/// The kernel checks every texel of every frame against the one before, and a mistake lasts to the end.
fn frames(rig: &Rig, frames: u32) {
    let recorder = Recorder::new(&rig.gpu);
    let mut scene = Scene::new(rig, rig.options().frames_in_flight(CHAINS)).unwrap();
    let chains = [(); CHAINS].map(|()| Textures::new(rig, SIZE).unwrap());
    let kept = [(); CHAINS].map(|()| rig.gpu.texture(Format::R32Uint, SIZE[0], SIZE[1]).unwrap());
    let step_of = |chain: usize, round: u32| ((chain as u32) << 24) + round;
    kept.iter().enumerate().for_each(|(at, texture)| rig.gpu.write(texture, &picture(SIZE, step_of(at, 0))).unwrap());
    let buffers = [recorder.begin(), recorder.begin()];
    buffers.into_iter().for_each(|commands| recorder.submit(commands));

    let Scene { link, work, planes, step, .. } = &mut scene;
    let (rounds, start, mut early) = (frames.div_ceil(CHAINS as u32).max(8), Instant::now(), None);
    for round in 0..rounds {
        recorder.wait_idle();
        if round == (rounds / 10).max(4) {
            early = Some(Usage::now(rig));
        }
        let [first, last] = buffers.map(|commands| recorder.restart(commands));
        copy(rig, first, kept.iter().zip(chains.iter().map(|chain| &chain.input)));
        let bindings = chains.iter().enumerate().map(|(chain, textures)| {
            step.set(step_of(chain, round));
            textures.bind(*planes)
        });
        // SAFETY: the commands are open and are submitted once, in order, and each frame has its own textures.
        unsafe {
            if round % 8 == 1 {
                recorder.submit(first);
                bindings.for_each(|bindings| _ = link.submit(work, &bindings).unwrap());
            } else if rig.setup.is_inline() {
                bindings.for_each(|bindings| _ = link.record(first, work, &bindings).unwrap());
                recorder.submit(first);
            } else {
                let begin = |bindings: [_; 2]| link.record_inputs(first, work, &bindings, Delivery::SameFrame).unwrap();
                let tickets: Vec<_> = bindings.map(begin).collect();
                recorder.submit(first);
                tickets.iter().for_each(|ticket| link.start_work(ticket).unwrap());
                tickets.iter().for_each(|ticket| link.join_work(ticket).unwrap());
                tickets.iter().for_each(|ticket| link.record_outputs(last, ticket, &[]).unwrap());
            }
        }
        copy(rig, last, chains.iter().map(|chain| &chain.output).zip(&kept));
        recorder.submit(last);
    }
    link.drain().unwrap();
    assert_eq!(link.failed_frames(), 0);
    for (chain, texture) in kept.iter().enumerate() {
        assert_picture(&rig.gpu.read(texture).unwrap().wait().unwrap(), SIZE, step_of(chain, rounds));
    }
    let (frames, time) = (rounds * CHAINS as u32, start.elapsed());
    early.unwrap().assert_flat(rig, format_args!("{frames} right frames on {} in {time:.1?}", rig.setup));
}

/// Creates, resizes and destroys a link on each route in turn.
fn cycles(mut rig: Rig, cycles: u32, is_alone_on_the_gpu: bool) {
    let (context, setups) = (rig.context(), Setup::all(Flavour::Cuda));
    let cycle = |rig: &mut Rig, number: u32| {
        rig.setup = setups[number as usize % setups.len()];
        let mut scene = Scene::new(rig, rig.options()).unwrap();
        let before = scene.send().unwrap();
        scene.resize([100 + number % 61, 40 + number % 23]).unwrap();
        let after = scene.send().unwrap();
        [before, after].into_iter().for_each(|sent| _ = scene.check(sent).unwrap());
    };
    (0..2 * setups.len() as u32).for_each(|number| cycle(&mut rig, number));
    let (early, free_early, start) = (Usage::now(&rig), context.memory().unwrap().0, Instant::now());
    (0..cycles).for_each(|number| cycle(&mut rig, number));
    early.assert_flat(&rig, format_args!("{cycles} cycles in {:.1?}", start.elapsed()));
    let free = context.memory().unwrap().0;
    println!("measured: the whole GPU's free memory went from {free_early} to {free} bytes");
    assert!(!is_alone_on_the_gpu || free + 16 * MEBIBYTE >= free_early);
}

fn soaked_setups() -> Vec<Setup> {
    let on_the_gpu = |setup: &Setup| setup.route.sync() != Synchronization::Worker && !setup.binary;
    Setup::all(Flavour::Cuda).into_iter().filter(on_the_gpu).collect()
}

#[test]
fn frames_on_the_stand_in() {
    crate::child::alone(test_name!(frames_on_the_stand_in), || {
        for setup in Setup::all(Flavour::Cuda) {
            frames(&Rig::open(&stand_in(Flavour::Cuda), setup, false).unwrap(), 160);
        }
    });
}

#[test]
fn cycles_on_the_stand_in() {
    crate::child::alone(test_name!(cycles_on_the_stand_in), || {
        cycles(Rig::open(&stand_in(Flavour::Cuda), Setup::of(Route::HOST_WORKER), false).unwrap(), 24, true);
    });
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn frames_on_the_gpu() {
    crate::child::each(test_name!(frames_on_the_gpu), &soaked_setups(), |setup| {
        frames(&Rig::real(*setup, false), count("PLANELINK_SOAK_FRAMES").unwrap_or(1000));
    });
}

/// CUDA counts memory only for the whole GPU, so that is checked when a count is given: run it alone then.
#[test]
#[ignore = "needs an NVIDIA GPU"]
fn cycles_on_the_gpu() {
    crate::child::alone(test_name!(cycles_on_the_gpu), || {
        let given = count("PLANELINK_SOAK_CYCLES");
        cycles(Rig::real(Setup::of(Route::HOST_WORKER), false), given.unwrap_or(16), given.is_some());
    });
}
