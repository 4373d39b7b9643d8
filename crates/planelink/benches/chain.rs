//! Times a chain of 200 small launches on a GPU: recorded inline, and submitted to a stream.
//!
//!     cargo bench -p planelink --bench chain

use std::{error::Error, time::Instant};

use planelink::{
    Argument, Builds, Format, Launch, Options, PlaneDesc, Route, Scratch, Step,
    vulkan::{Headless, ash::vk},
};
use planelink_test_kernels::SUITE;

const LAUNCHES: u32 = 200;
const WORDS: u32 = 1 << 16;
const FRAMES: u32 = 80;

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

fn main() -> Result<(), Box<dyn Error>> {
    let gpu = Headless::builder().open()?;
    let (device, texture) = (gpu.raw_device(), gpu.texture(Format::R32Uint, 256, WORDS / 256)?);
    let pool = vk::CommandPoolCreateInfo::default().queue_family_index(gpu.queue_family());
    // SAFETY: the family is the queue's own.
    let (pool, commands) = unsafe {
        let pool = device.create_command_pool(&pool, None)?;
        let one = vk::CommandBufferAllocateInfo::default().command_pool(pool).command_buffer_count(1);
        (pool, device.allocate_command_buffers(&one)?)
    };
    let step = |from: Vec<u32>| {
        (0..WORDS).map(|at| from[((at * 7919 + 13) % WORDS) as usize].wrapping_mul(3)).collect::<Vec<_>>()
    };

    // The stream goes first, so that a kernel that is wrong does not take the device with it.
    for route in [Route::BUFFER_SEMAPHORE, Route::IMAGE_INLINE] {
        let mut link = gpu.device().link(Options::new().route(route).timing(true))?;
        let output = link.plane(PlaneDesc::output("output", Format::R32Uint, 256, WORDS / 256))?;
        let module = Builds::new(SUITE.ptx, SUITE.linear_ptx, SUITE.amd).module(link.compute())?;
        let first: Vec<u32> = (0..WORDS).collect();
        let start = Scratch::with_contents(bytemuck::cast_slice(&first));
        let halves = [(); 2].map(|()| Scratch::zeroed(4 * u64::from(WORDS)));
        link.set_value("salt", 0u32)?;
        let chain = (0..LAUNCHES as usize).map(|index| {
            let launch = Launch::new(&module, "shuffle").grid([WORDS / 256, 1, 1]).block([256, 1, 1]);
            let launch = launch.argument(if index == 0 { &start } else { &halves[index % 2] });
            let launch = launch.argument(&halves[1 - index % 2]).value(WORDS);
            Step::from(if index + 1 == LAUNCHES as usize {
                launch.argument(Argument::frame_value("salt"))
            } else {
                launch.value(0u32)
            })
        });
        // SAFETY: the kernel keeps to the words that each scratch has.
        let work = unsafe { link.program(chain.chain([Step::copy(&halves[0], output)])) }?;

        let (mut on_gpu, mut on_cpu) = (Vec::new(), Vec::new());
        for number in 1..=FRAMES {
            link.set_value("salt", number)?;
            // SAFETY: the command buffer is submitted once, and has ended its last frame before it is reset.
            let frame = unsafe {
                device.reset_command_pool(pool, Default::default())?;
                device.begin_command_buffer(commands[0], &Default::default())?;
                let started = Instant::now();
                let frame = match route {
                    Route::IMAGE_INLINE => link.record(commands[0], &work, &[output.bind(&texture)])?.frame(),
                    _ => link.submit(&work, &[output.bind(&texture)])?,
                };
                on_cpu.push(started.elapsed().as_secs_f64());
                device.end_command_buffer(commands[0])?;
                let batch = [vk::SubmitInfo::default().command_buffers(&commands)];
                gpu.with_queue(|queue| {
                    device.queue_submit(queue, &batch, vk::Fence::null()).and(device.queue_wait_idle(queue))
                })?;
                frame
            };
            on_gpu.push(link.wait(frame)?.gpu_time.ok_or("the queue has no timestamps")?.as_secs_f64());
        }
        let wanted: Vec<u32> =
            (0..LAUNCHES).fold(first, |words, _| step(words)).iter().map(|word| word.wrapping_add(FRAMES)).collect();
        if gpu.read(&texture)?.wait()? != bytemuck::cast_slice::<_, u8>(&wanted) {
            return Err(format!("{route} gave a wrong result").into());
        }
        let [on_gpu, on_cpu] = [on_gpu, on_cpu].map(|seconds| median(seconds) * 1e6 / f64::from(LAUNCHES));
        println!("{route}: {on_gpu:.2} µs of the GPU and {on_cpu:.2} µs of the CPU a launch");
    }
    // SAFETY: the queue is idle.
    unsafe { device.destroy_command_pool(pool, None) };
    Ok(())
}
