//! Every call here is plain Vulkan on objects that the test has just made.
#![allow(clippy::undocumented_unsafe_blocks)]

use std::os::fd::{FromRawFd, OwnedFd};

use ash::vk;
use planelink_driver::{Context, ExternalMemory, ExternalSemaphore, Handle, SemaphoreKind, Stream};
use planelink_test_driver::{Flavour, Parameter, StandIn, ptx_with_entry};

use crate::compute::{assert_violation, download};

const MEMORY_FD: vk::ExternalMemoryHandleTypeFlags = vk::ExternalMemoryHandleTypeFlags::OPAQUE_FD;
const SEMAPHORE_FD: vk::ExternalSemaphoreHandleTypeFlags = vk::ExternalSemaphoreHandleTypeFlags::OPAQUE_FD;
const SIZE: u64 = 4096;

/// A device with one exportable buffer. It is never destroyed, so the layer has leaks to report.
struct Rig {
    stand_in: StandIn,
    context: Context,
    instance: ash::Instance,
    device: ash::Device,
    buffer: vk::Buffer,
    memory: vk::DeviceMemory,
}

impl Rig {
    fn new() -> Self {
        let stand_in = StandIn::new(Flavour::Cuda);
        let context = Context::primary(&crate::driver_of(&stand_in), 0).unwrap();
        let layers = [stand_in.layer().as_ptr()];
        let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_2);
        let info = vk::InstanceCreateInfo::default().application_info(&application).enabled_layer_names(&layers);
        let entry = Box::leak(Box::new(unsafe { ash::Entry::load() }.unwrap()));
        let instance = unsafe { entry.create_instance(&info, None) }.unwrap();
        let physical = unsafe { instance.enumerate_physical_devices() }.unwrap()[0];
        let extensions = [c"VK_KHR_external_memory_fd", c"VK_KHR_external_semaphore_fd", c"VK_NVX_binary_import"];
        let extensions = extensions.map(std::ffi::CStr::as_ptr);
        let queues = [vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0])];
        let mut features =
            vk::PhysicalDeviceVulkan12Features::default().timeline_semaphore(true).buffer_device_address(true);
        let info = vk::DeviceCreateInfo::default().queue_create_infos(&queues).enabled_extension_names(&extensions);
        let device = unsafe { instance.create_device(physical, &info.push_next(&mut features), None) }.unwrap();

        let usage = vk::BufferUsageFlags::from_raw(0b11) | vk::BufferUsageFlags::SHADER_DEVICE_ADDRESS;
        let buffer = unsafe { device.create_buffer(&vk::BufferCreateInfo::default().size(SIZE).usage(usage), None) };
        let mut export = vk::ExportMemoryAllocateInfo::default().handle_types(MEMORY_FD);
        let mut flags = vk::MemoryAllocateFlagsInfo::default().flags(vk::MemoryAllocateFlags::DEVICE_ADDRESS);
        let info = vk::MemoryAllocateInfo::default().allocation_size(SIZE).memory_type_index(1);
        let memory = unsafe { device.allocate_memory(&info.push_next(&mut export).push_next(&mut flags), None) };
        let (buffer, memory) = (buffer.unwrap(), memory.unwrap());
        unsafe { device.bind_buffer_memory(buffer, memory, 0) }.unwrap();
        Self { stand_in, context, instance, device, buffer, memory }
    }

    fn import_memory(&self, dedicated: bool) -> planelink_driver::Result<ExternalMemory> {
        let info = vk::MemoryGetFdInfoKHR::default().memory(self.memory).handle_type(MEMORY_FD);
        unsafe {
            let fd = ash::khr::external_memory_fd::Device::new(&self.instance, &self.device).get_memory_fd(&info);
            ExternalMemory::import(&self.context, Handle::Fd(OwnedFd::from_raw_fd(fd.unwrap())), SIZE, dedicated)
        }
    }

    fn semaphore(&self, kind: SemaphoreKind) -> (vk::Semaphore, ExternalSemaphore) {
        let counting = vk::SemaphoreType::from_raw((kind == SemaphoreKind::Timeline).into());
        let mut counting = vk::SemaphoreTypeCreateInfo::default().semaphore_type(counting);
        let mut export = vk::ExportSemaphoreCreateInfo::default().handle_types(SEMAPHORE_FD);
        let info = vk::SemaphoreCreateInfo::default().push_next(&mut counting).push_next(&mut export);
        unsafe {
            let semaphore = self.device.create_semaphore(&info, None).unwrap();
            let info = vk::SemaphoreGetFdInfoKHR::default().semaphore(semaphore).handle_type(SEMAPHORE_FD);
            let fd = ash::khr::external_semaphore_fd::Device::new(&self.instance, &self.device).get_semaphore_fd(&info);
            let handle = Handle::Fd(OwnedFd::from_raw_fd(fd.unwrap()));
            (semaphore, ExternalSemaphore::import(&self.context, handle, kind).unwrap())
        }
    }

    fn submit(&self, waits: &[vk::Semaphore], signals: &[vk::Semaphore], record: impl FnOnce(vk::CommandBuffer)) {
        let (device, stages) = (&self.device, [vk::PipelineStageFlags::ALL_COMMANDS]);
        let mut values = vk::TimelineSemaphoreSubmitInfo::default()
            .wait_semaphore_values(&[1][..waits.len()])
            .signal_semaphore_values(&[1][..signals.len()]);
        unsafe {
            let pool = device.create_command_pool(&Default::default(), None).unwrap();
            let info = vk::CommandBufferAllocateInfo::default().command_pool(pool).command_buffer_count(1);
            let commands = device.allocate_command_buffers(&info).unwrap();
            device.begin_command_buffer(commands[0], &Default::default()).unwrap();
            record(commands[0]);
            device.end_command_buffer(commands[0]).unwrap();
            let batch = vk::SubmitInfo::default().wait_dst_stage_mask(&stages).wait_semaphores(waits);
            let batch = batch.command_buffers(&commands).signal_semaphores(signals).push_next(&mut values);
            device.queue_submit(device.get_device_queue(0, 0), &[batch], vk::Fence::null()).unwrap();
        }
    }

    fn copy_word(&self, commands: vk::CommandBuffer, from: u64, to: u64) {
        let region = vk::BufferCopy { src_offset: from, dst_offset: to, size: 4 };
        unsafe { self.device.cmd_copy_buffer(commands, self.buffer, self.buffer, &[region]) };
    }

    fn words(&self) -> Vec<u8> {
        unsafe { self.device.device_wait_idle() }.unwrap();
        let mapped = self.import_memory(false).unwrap().map_buffer(0, 12).unwrap();
        download(&Stream::new(&self.context).unwrap(), mapped.address(), 12)
    }
}

#[test]
fn both_kinds_of_semaphore_order_the_two_sides() {
    for kind in [SemaphoreKind::Timeline, SemaphoreKind::Binary] {
        let rig = Rig::new();
        rig.stand_in.configure("latency_us=20000");
        let (ready, done) = (rig.semaphore(kind), rig.semaphore(kind));
        let (mapped, stream) =
            (rig.import_memory(false).unwrap().map_buffer(0, 8).unwrap(), Stream::new(&rig.context).unwrap());
        rig.submit(&[], &[ready.0], |commands| unsafe { rig.device.cmd_fill_buffer(commands, rig.buffer, 0, 4, !0) });
        stream.wait(&ready.1, 1).unwrap();
        unsafe { stream.copy(mapped.address() + 4, mapped.address(), 4) }.unwrap();
        stream.signal(&done.1, 1).unwrap();
        rig.submit(&[done.0], &[], |commands| rig.copy_word(commands, 4, 8));
        assert_eq!(rig.words(), [0xff; 12]);
        assert_eq!(rig.stand_in.report().violations, [""; 0]);
    }
}

#[test]
fn an_inline_kernel_runs_between_the_commands_around_it() {
    let rig = Rig::new();
    rig.stand_in.add_kernel("double", &[Parameter::POINTER], |launch| {
        let address: u64 = launch.argument(0)?;
        launch.write(address + 4, &[launch.read::<u32>(address, 1)?[0] * 2])
    });
    let (device, ptx) = (&rig.device, ptx_with_entry("double", &[Parameter::POINTER]));
    let nvx = ash::nvx::binary_import::Device::new(&rig.instance, device);
    let (mut module, mut function) = Default::default();
    rig.submit(&[], &[], |commands| unsafe {
        let info = vk::CuModuleCreateInfoNVX::default().data(ptx.as_bytes());
        (nvx.fp().create_cu_module_nvx)(device.handle(), &info, std::ptr::null(), &mut module).result().unwrap();
        let info = vk::CuFunctionCreateInfoNVX::default().module(module).name(c"double");
        (nvx.fp().create_cu_function_nvx)(device.handle(), &info, std::ptr::null(), &mut function).result().unwrap();
        let address = device.get_buffer_device_address(&vk::BufferDeviceAddressInfo::default().buffer(rig.buffer));
        let parameters = [(&raw const address).cast()];
        let launch = vk::CuLaunchInfoNVX::default().function(function).params(&parameters);
        let launch = launch.grid_dim_x(1).grid_dim_y(1).grid_dim_z(1).block_dim_x(1).block_dim_y(1).block_dim_z(1);
        device.cmd_fill_buffer(commands, rig.buffer, 0, 4, 0x2121_2121);
        (nvx.fp().cmd_cu_launch_kernel_nvx)(commands, &launch);
        rig.copy_word(commands, 4, 8);
    });
    assert_eq!(rig.words(), [[0x21; 4], [0x42; 4], [0x42; 4]].concat());
}

#[test]
fn a_wrong_dedicated_flag_is_refused() {
    let rig = Rig::new();
    assert!(rig.import_memory(true).is_err());
    assert_violation(&rig.stand_in, "dedicated flag");
}

#[test]
fn a_binary_wait_before_its_signal_is_refused() {
    let rig = Rig::new();
    assert!(Stream::new(&rig.context).unwrap().wait(&rig.semaphore(SemaphoreKind::Binary).1, 0).is_err());
    assert_violation(&rig.stand_in, "before its signal");
}

#[test]
fn vulkan_objects_are_counted_and_calls_fail() {
    let rig = Rig::new();
    assert_eq!(rig.stand_in.report().live_count("VkBuffer"), 1);
    unsafe { rig.device.destroy_buffer(rig.buffer, None) };
    assert_eq!(rig.stand_in.report().live_count("VkBuffer"), 0);
    rig.stand_in.fail("vkCreateFence");
    assert!(unsafe { rig.device.create_fence(&Default::default(), None) }.is_err());
}
