//! `VK_NVX_binary_import` and `VK_NVX_image_view_handle`.
//!
//! A launch is recorded as two events: the queue sets the first and waits for the second, and a thread of ours runs the
//! kernel in between. Vulkan forbids setting an event that late, but lavapipe simply spins until it is set.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_void};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use ash::vk::{self, Handle};

use super::device::{self, Device};
use super::{Hook, counted, list};
use crate::compute::packed_arguments;
use crate::image::{Image, Surface, Texture};
use crate::kernels::code::{Code, Format, Function};
use crate::kernels::{Fault, Launch};
use crate::ledger::Object;
use crate::machine::{MACHINE, lock};
use crate::stream::Queue;

type Pointer = *const c_void;

/// A launch, and the handle of the function that it needs.
type Recorded = (u64, Arc<Launch>);

#[derive(Default)]
pub(super) struct State {
    /// The launches recorded in each command buffer.
    recorded: Mutex<BTreeMap<u64, Vec<Recorded>>>,
    views: Mutex<BTreeMap<u64, View>>,
    server: OnceLock<Server>,
    closing: AtomicBool,
}

/// Lavapipe has one queue, which runs its commands in order, so one pair of events serves every launch.
struct Server {
    queue: Queue,
    reached: vk::Event,
    finished: vk::Event,
}

struct View {
    image: Image,
    usage: vk::ImageUsageFlags,
    /// By descriptor type.
    handles: BTreeMap<i32, u64>,
}

struct Module(Code);

impl Object for Module {
    const KIND: &'static str = "VkCuModuleNVX";
}

pub(super) fn added(name: &str) -> Option<(&'static CStr, Hook)> {
    let hook = match name {
        "vkGetImageViewHandleNVX" => return Some((ash::nvx::image_view_handle::NAME, view_handle as Hook)),
        "vkCreateCuModuleNVX" => create_module as Hook,
        "vkCreateCuFunctionNVX" => create_function as Hook,
        "vkDestroyCuModuleNVX" => destroy_object::<Module> as Hook,
        "vkDestroyCuFunctionNVX" => destroy_object::<Function> as Hook,
        "vkCmdCuLaunchKernelNVX" => record_launch as Hook,
        _ => return None,
    };
    Some((ash::nvx::binary_import::NAME, hook))
}

pub(super) fn hook(name: &str) -> Option<Hook> {
    Some(match name {
        "vkCreateImageView" => create_view as Hook,
        "vkDestroyImageView" => destroy_view as Hook,
        "vkBeginCommandBuffer" => begin as Hook,
        "vkCmdExecuteCommands" => execute as Hook,
        _ => return None,
    })
}

/// Arranges for the launches of these command buffers to run when the queue reaches them.
pub(super) fn serve(device: &Arc<Device>, command_buffers: impl Iterator<Item = vk::CommandBuffer>) {
    let Some(server) = device.inline.server.get() else { return };
    let recorded = lock(&device.inline.recorded);
    for (function, launch) in command_buffers.filter_map(|commands| recorded.get(&commands.as_raw())).flatten().cloned()
    {
        let (device, reached, finished) = (device.clone(), server.reached, server.finished);
        // SAFETY: `finish` waits for this work before the events and the device go.
        server.queue.push(move || unsafe {
            while device.next.get_event_status(reached) != Ok(true) {
                if device.inline.closing.load(Ordering::SeqCst) {
                    return;
                }
                std::thread::sleep(Duration::from_micros(100));
            }
            if MACHINE.find::<Function>(function).is_none() {
                MACHINE.violation(format!("{} is destroyed before its inline launch runs", launch.function.name));
            }
            if !device.lost.load(Ordering::SeqCst)
                && let Err(fault) = run(&launch)
            {
                fault.violation.into_iter().for_each(|text| MACHINE.violation(text));
                let is_silent = lock(&MACHINE.settings).silent_loss;
                while is_silent
                    && device.long_fence_waits.load(Ordering::SeqCst) == 0
                    && !device.inline.closing.load(Ordering::SeqCst)
                {
                    std::thread::sleep(Duration::from_millis(1));
                }
                device.lost.store(true, Ordering::SeqCst);
            }
            let _ = device.next.reset_event(reached).and_then(|()| device.next.set_event(finished));
        });
    }
}

/// The driver checks none of these rules as it records. It runs the kernel wrongly, or loses the device.
fn run(launch: &Launch) -> Result<(), Fault> {
    match launch.function.needs.breaks_inline(launch.shared_bytes) {
        Some(rule) => Err(Fault::illegal(format!("kernel {} runs inline, but {rule}", launch.function.name))),
        None => launch.run(),
    }
}

pub(super) fn finish(device: &Device) {
    let Some(server) = device.inline.server.get() else { return };
    device.inline.closing.store(true, Ordering::SeqCst);
    server.queue.marker().wait();
    // SAFETY: the device is idle, and so is our thread.
    [server.reached, server.finished].into_iter().for_each(|event| unsafe { device.next.destroy_event(event, None) });
}

unsafe extern "system" fn create_module(
    _: vk::Device,
    info: &vk::CuModuleCreateInfoNVX,
    _: Pointer,
    out: *mut u64,
) -> vk::Result {
    enter!("vkCreateCuModuleNVX");
    // SAFETY: the description gives the code's size, and `out` is there to be written.
    unsafe {
        let code = Code(list(info.p_data.cast::<u8>(), info.data_size as u32).to_vec());
        if !matches!(code.format(), Format::Ptx | Format::Cubin | Format::Fatbin) {
            return vk::Result::ERROR_INITIALIZATION_FAILED;
        }
        *out = MACHINE.insert(Module(code), 0, true);
    }
    vk::Result::SUCCESS
}

unsafe extern "system" fn create_function(
    _: vk::Device,
    info: &vk::CuFunctionCreateInfoNVX,
    _: Pointer,
    out: *mut u64,
) -> vk::Result {
    enter!("vkCreateCuFunctionNVX");
    let handle = info.module.as_raw();
    // SAFETY: the name ends in NUL, and `out` is there to be written.
    unsafe {
        let name = CStr::from_ptr(info.p_name).to_string_lossy();
        let found = MACHINE.find::<Module>(handle).and_then(|module| module.0.0.function(&MACHINE, &name, handle));
        let Some(function) = found else { return vk::Result::ERROR_INITIALIZATION_FAILED };
        *out = MACHINE.insert(function, 0, true);
    }
    vk::Result::SUCCESS
}

unsafe extern "system" fn destroy_object<T: Object>(_: vk::Device, object: u64, _: Pointer) {
    match MACHINE.find::<T>(object) {
        Some(_) => MACHINE.remove(object),
        None => MACHINE.violation(format!("{} {object:#x} is destroyed, but is not live", T::KIND)),
    }
}

/// # Safety
/// `info` is valid.
unsafe fn describe_launch(info: &vk::CuLaunchInfoNVX) -> Result<Launch, String> {
    let (function, _) = MACHINE.find::<Function>(info.function.as_raw()).ok_or("the function is not live")?;
    let parameters = if info.param_count == 0 { std::ptr::null() } else { info.p_params.cast() };
    let extra = if info.extra_count == 0 { std::ptr::null() } else { info.p_extras.cast() };
    // SAFETY: the caller's duty.
    let arguments = unsafe { packed_arguments(&function, parameters, extra, 0) }?;
    let grid = [info.grid_dim_x, info.grid_dim_y, info.grid_dim_z];
    let block = [info.block_dim_x, info.block_dim_y, info.block_dim_z];
    let (shared_bytes, cluster, cooperative) = (info.shared_mem_bytes, None, false);
    let launch = Launch { machine: &MACHINE, function, grid, block, shared_bytes, cluster, cooperative, arguments };
    if launch.is_within_limits() { Ok(launch) } else { Err(format!("no GPU takes a grid of {grid:?} by {block:?}")) }
}

unsafe extern "system" fn record_launch(commands: vk::CommandBuffer, info: &vk::CuLaunchInfoNVX) {
    MACHINE.enter("vkCmdCuLaunchKernelNVX", false);
    // SAFETY: the command buffer is recording, outside a render pass, and the events live as long as the device.
    unsafe {
        let launch = match describe_launch(info) {
            Ok(launch) => launch,
            Err(rule) => return MACHINE.violation(format!("vkCmdCuLaunchKernelNVX: {rule}")),
        };
        let device = device::of(commands);
        let event = || device.next.create_event(&vk::EventCreateInfo::default(), None).expect("an event");
        let server =
            device.inline.server.get_or_init(|| Server { queue: Queue::new(), reached: event(), finished: event() });
        lock(&device.inline.recorded)
            .entry(commands.as_raw())
            .or_default()
            .push((info.function.as_raw(), Arc::new(launch)));
        let all = vk::PipelineStageFlags::ALL_COMMANDS;
        let barrier = vk::MemoryBarrier::default().src_access_mask(vk::AccessFlags::MEMORY_WRITE);
        device.next.cmd_pipeline_barrier(commands, all, all, vk::DependencyFlags::empty(), &[barrier], &[], &[]);
        device.next.cmd_set_event(commands, server.reached, all);
        device.next.cmd_wait_events(commands, &[server.finished], vk::PipelineStageFlags::HOST, all, &[], &[], &[]);
        device.next.cmd_reset_event(commands, server.finished, all);
    }
}

unsafe extern "system" fn begin(commands: vk::CommandBuffer, info: *const vk::CommandBufferBeginInfo) -> vk::Result {
    enter!("vkBeginCommandBuffer");
    // SAFETY: the call is passed on as it came.
    unsafe {
        let device = device::of(commands);
        lock(&device.inline.recorded).remove(&commands.as_raw());
        (device.next.fp_v1_0().begin_command_buffer)(commands, info)
    }
}

unsafe extern "system" fn execute(commands: vk::CommandBuffer, count: u32, secondaries: *const vk::CommandBuffer) {
    // SAFETY: the call is passed on as it came.
    unsafe {
        let (device, secondaries) = (device::of(commands), list(secondaries, count));
        let mut recorded = lock(&device.inline.recorded);
        let inner: Vec<_> =
            secondaries.iter().filter_map(|each| recorded.get(&each.as_raw())).flatten().cloned().collect();
        recorded.entry(commands.as_raw()).or_default().extend(inner);
        device.next.cmd_execute_commands(commands, secondaries);
    }
}

unsafe extern "system" fn create_view(
    handle: vk::Device,
    info: &vk::ImageViewCreateInfo,
    allocator: Pointer,
    out: *mut u64,
) -> vk::Result {
    // SAFETY: the call is passed on as it came.
    unsafe {
        let result = counted::create(
            "vkCreateImageView",
            "VkImageView",
            handle,
            std::ptr::from_ref(info).cast(),
            allocator,
            out,
        );
        let device = device::of(handle);
        let shown = lock(&device.resources).view(info);
        if let (vk::Result::SUCCESS, Some((image, usage))) = (result, shown) {
            let usage =
                super::find::<vk::ImageViewUsageCreateInfo>(info.p_next).map_or(usage, |narrowed| narrowed.usage);
            lock(&device.inline.views).insert(*out, View { image, usage, handles: BTreeMap::new() });
        }
        result
    }
}

unsafe extern "system" fn destroy_view(handle: vk::Device, view: u64, allocator: Pointer) {
    // SAFETY: the call is passed on as it came.
    unsafe {
        let known = lock(&device::of(handle).inline.views).remove(&view);
        known.into_iter().flat_map(|view| view.handles.into_values()).for_each(|handle| MACHINE.remove(handle));
        counted::destroy("vkDestroyImageView", "VkImageView", handle, view, allocator);
    }
}

unsafe extern "system" fn view_handle(handle: vk::Device, info: &vk::ImageViewHandleInfoNVX) -> u32 {
    use vk::{DescriptorType as Type, ImageUsageFlags as Usage};
    MACHINE.enter("vkGetImageViewHandleNVX", false);
    // SAFETY: the device is live.
    let device = unsafe { device::of(handle) };
    let needed = if info.descriptor_type == Type::STORAGE_IMAGE { Usage::STORAGE } else { Usage::SAMPLED };
    let mut views = lock(&device.inline.views);
    let Some(view) = views.get_mut(&info.image_view.as_raw()).filter(|view| view.usage.contains(needed)) else {
        MACHINE.violation(format!("vkGetImageViewHandleNVX: the view is not live, or lacks {needed:?} use"));
        return 0;
    };
    let new = || match needed {
        Usage::STORAGE => MACHINE.insert(Surface(view.image.clone()), 0, false),
        _ => MACHINE.insert(Texture(view.image.clone()), 0, false),
    };
    *view.handles.entry(info.descriptor_type.as_raw()).or_insert_with(new) as u32
}
