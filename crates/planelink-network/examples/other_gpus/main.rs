//! Tries the compiler's output for GPUs that the machine does not have. `scripts/test onnx amd` runs it.
//!
//! ```text
//! other_gpus emulate FAMILY half|mixed FILE WIDTH HEIGHT <in >out    runs a frame of RGBA floats on any driver
//! other_gpus build FAMILY half|mixed FILE WIDTH HEIGHT               makes the pipelines, as under vkd3d-proton
//! ```

mod family;

use std::io::{Read, Write};

use anyhow::{Context, Result, bail};
use family::Family;
use planelink::vulkan::{Device, DeviceDesc, Headless, Requirements, ash, ash::vk};
use planelink::{Argument, Dispatch, Format, Link, Options, Plane, PlaneDesc, Scratch, Shader, Step, Work};
use planelink_network::{self as compiler, Frame, Network, Plan, Precision, Settings, Target};

fn main() -> Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [job, family, precision, file, width, height] = &arguments[..] else {
        bail!("usage: other_gpus emulate|build FAMILY half|mixed FILE WIDTH HEIGHT");
    };
    let (family, network) = (Family::named(family)?, Network::read(std::fs::read(file)?, None)?);
    let target = Target { matrices: family.as_ref().map(Family::matrices).transpose()?, ..Target::default() };
    let precision = Some(if precision == "half" { Precision::Half } else { Precision::Mixed });
    let frame = Frame { size: [width.parse()?, height.parse()?], has_alpha: true, ..Frame::default() };
    let mut plan = network.compile(&target, &Settings { precision, ..Settings::default() }, &frame)?;
    let (gpu, sizes) = (Headless::builder().open()?, network.plane_sizes(frame.size)?);
    let sizes = sizes.try_into().ok().context("the network must have one input and one output")?;
    if job == "build" {
        return build(&gpu, &plan, sizes);
    }
    family.context("only matrices can be emulated")?.emulate(&mut plan)?;
    run(&gpu, &plan, sizes)
}

fn work(link: &mut Link, plan: &Plan, format: Format, [from, to]: [[u32; 2]; 2]) -> Result<(Work, [Plane; 2])> {
    let input = link.plane(PlaneDesc::input("colour", format, from[0], from[1]))?;
    let output = link.plane(PlaneDesc::output("output", format, to[0], to[1]))?;
    let shaders = plan.shaders.iter().map(|source| Shader::glsl("network", source)).collect::<Result<Vec<_>, _>>()?;
    let buffers = Vec::from_iter(plan.buffers.iter().map(|buffer| {
        buffer.contents.as_deref().map_or_else(|| Scratch::zeroed(buffer.bytes), Scratch::with_contents)
    }));
    let argument = |argument: &compiler::Argument| match *argument {
        compiler::Argument::Number(number) => Argument::bytes(&number.to_ne_bytes(), 4),
        compiler::Argument::Side(axis) => Argument::bytes(&from[axis].to_ne_bytes(), 4),
        compiler::Argument::Value(_) => Argument::bytes(&[0; 4], 4),
    };
    let step = |planned: &compiler::Dispatch| {
        let mut dispatch = Dispatch::new(&shaders[planned.shader]).groups(planned.groups);
        dispatch = planned.subgroup_size.into_iter().fold(dispatch, Dispatch::subgroup_size);
        dispatch = planned.inputs.iter().map(|_| input).fold(dispatch, Dispatch::input);
        dispatch = planned.outputs.iter().map(|_| output).fold(dispatch, Dispatch::output);
        let blocks = planned.buffers.iter().map(|buffer| Argument::from(&buffers[*buffer]));
        Step::from(blocks.chain(planned.arguments.iter().map(argument)).fold(dispatch, Dispatch::argument))
    };
    // SAFETY: the compiler clamps each address to its buffer, and gives each loop an end.
    Ok((unsafe { link.program(plan.dispatches.iter().map(step)) }?, [input, output]))
}

fn run(gpu: &Headless, plan: &Plan, sizes: [[u32; 2]; 2]) -> Result<()> {
    let mut link = gpu.device().link(Options::new().timeout(std::time::Duration::from_secs(240)))?;
    let (work, [input, output]) = work(&mut link, plan, Format::Rgba32Float, sizes)?;
    let [source, target] = sizes.map(|[width, height]| gpu.texture(Format::Rgba32Float, width, height));
    let (source, target, mut texels) = (source?, target?, Vec::new());
    std::io::stdin().read_to_end(&mut texels)?;
    gpu.write(&source, &texels)?;
    let frame = link.submit(&work, &[input.bind(&source), output.bind(&target)])?;
    link.wait(frame)?;
    Ok(std::io::stdout().write_all(&gpu.read(&target)?.wait()?)?)
}

/// The device has robust buffer access on, which would keep weights out of scalar registers if pipelines followed it.
fn build(gpu: &Headless, plan: &Plan, sizes: [[u32; 2]; 2]) -> Result<()> {
    let (instance, physical, family) = (gpu.instance(), gpu.physical_device(), gpu.queue_family());
    let queues = [vk::DeviceQueueCreateInfo::default().queue_family_index(family).queue_priorities(&[1.0])];
    let (extensions, features) =
        ([ash::ext::robustness2::NAME.as_ptr()], vk::PhysicalDeviceFeatures::default().robust_buffer_access(true));
    let mut robustness = vk::PhysicalDeviceRobustness2FeaturesEXT::default().robust_buffer_access2(true);
    let info = vk::DeviceCreateInfo::default().queue_create_infos(&queues).enabled_extension_names(&extensions);
    let info = info.enabled_features(&features).push_next(&mut robustness);
    // SAFETY: the handles are those of `gpu`, and the device is never destroyed.
    let device = unsafe {
        let mut needs = Requirements::query(instance, physical)?;
        let raw = needs.merge(&info, |info| instance.create_device(physical, info, None))?;
        let desc = DeviceDesc::new(instance, physical, &raw, raw.get_device_queue(family, 0), family).enabled(&needs);
        Device::new(desc.loader(gpu.entry().static_fn().get_instance_proc_addr))?
    };
    let mut link = device.link(Options::new())?;
    let (work, [input, output]) = work(&mut link, plan, Format::Rgba8Unorm, sizes)?;
    let [source, target] = sizes.map(|[width, height]| link.texture(Format::Rgba8Unorm, width, height));
    link.submit(&work, &[input.bind(&source?), output.bind(&target?)])?;
    // Nothing runs on a driver with no card, so there is nothing to wait for.
    std::process::exit(0)
}
