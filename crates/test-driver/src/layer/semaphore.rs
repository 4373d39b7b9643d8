//! Exportable semaphores. Each is a lavapipe timeline that a stand-in's stream waits on and signals from the host.
//! A binary one is a timeline too, with submissions rewritten to count its signals.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_void};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use ash::vk::{self, Handle};

use super::device::{self, Device};
use super::{Export, Hook, counted, find, inline, instance, list};
use crate::kernels::Fault;
use crate::ledger::FileId;
use crate::machine::{MACHINE, lock};

/// The payload of an exportable semaphore. An import keeps it alive, so it is destroyed only with the device.
pub(crate) struct SharedSemaphore {
    device: RwLock<Option<Arc<Device>>>,
    handle: vk::Semaphore,
    /// For a binary semaphore, the signals and waits submitted so far.
    binary: Option<Mutex<(u64, u64)>>,
    /// The host has signalled it, perhaps in place of a stream that was late.
    host_signalled: AtomicBool,
    signalling: Mutex<()>,
}

#[derive(Default)]
pub(super) struct Semaphores(BTreeMap<u64, Arc<SharedSemaphore>>);

impl SharedSemaphore {
    pub(crate) fn is_binary(&self) -> bool {
        self.binary.is_some()
    }

    /// The value that a signal submitted now must set.
    pub(crate) fn submit_signal(&self, value: u64) -> Result<u64, &'static str> {
        let Some(counts) = &self.binary else { return Ok(value) };
        let (signals, waits) = &mut *lock(counts);
        if signals > waits {
            return Err("a binary semaphore is signalled again with no wait in between");
        }
        *signals += 1;
        Ok(*signals)
    }

    /// The value that a wait submitted now must see.
    pub(crate) fn submit_wait(&self, value: u64) -> Result<u64, &'static str> {
        let Some(counts) = &self.binary else { return Ok(value) };
        let (signals, waits) = &mut *lock(counts);
        if signals == waits {
            return Err("a wait on a binary semaphore is submitted before its signal");
        }
        *waits += 1;
        Ok(*waits)
    }

    fn with_device<T>(&self, action: impl FnOnce(&ash::Device) -> Result<T, Fault>) -> Result<T, Fault> {
        let device = self.device.read().unwrap_or_else(PoisonError::into_inner);
        action(&device.as_ref().ok_or_else(|| Fault::illegal("the semaphore's Vulkan device is gone".into()))?.next)
    }

    pub(crate) fn wait(&self, value: u64, abandoned: impl Fn() -> bool) -> Result<(), Fault> {
        let (handles, values) = ([self.handle], [value]);
        let info = vk::SemaphoreWaitInfo::default().semaphores(&handles).values(&values);
        // SAFETY: the semaphore lives as long as the device, which the lock keeps.
        let wait = |device: &ash::Device| Ok(unsafe { device.wait_semaphores(&info, 20_000_000) });
        while self.with_device(wait)? == Err(vk::Result::TIMEOUT) && !abandoned() {}
        Ok(())
    }

    pub(crate) fn signal(&self, value: u64) -> Result<(), Fault> {
        let _alone = lock(&self.signalling);
        // SAFETY: as in `wait`, and the value rises.
        self.with_device(|device| unsafe {
            let now = device.get_semaphore_counter_value(self.handle).map_err(|_| Fault::trap())?;
            if value > now {
                let info = vk::SemaphoreSignalInfo::default().semaphore(self.handle).value(value);
                device.signal_semaphore(&info).map_err(|_| Fault::trap())
            } else if self.host_signalled.load(Ordering::SeqCst) {
                Ok(())
            } else {
                Err(Fault::illegal(format!("a timeline at {now} is signalled with {value}")))
            }
        })
    }
}

pub(super) fn finish(device: &Device) {
    for shared in std::mem::take(&mut lock(&device.semaphores).0).into_values() {
        shared.device.write().unwrap_or_else(PoisonError::into_inner).take();
        // SAFETY: the device is idle, and no stream can reach the semaphore any more.
        unsafe { device.next.destroy_semaphore(shared.handle, None) };
    }
}

pub(super) fn added(name: &str) -> Option<(&'static CStr, Hook)> {
    (name == "vkGetSemaphoreFd").then_some((ash::khr::external_semaphore_fd::NAME, export as Hook))
}

pub(super) fn hook(name: &str) -> Option<Hook> {
    Some(match name {
        "vkCreateSemaphore" => create as Hook,
        "vkDestroySemaphore" => destroy as Hook,
        "vkSignalSemaphore" => signal_from_host as Hook,
        "vkQueueSubmit" => submit as Hook,
        "vkQueueSubmit2" => submit2 as Hook,
        _ => return None,
    })
}

fn shared(device: &Device, semaphore: vk::Semaphore) -> Option<Arc<SharedSemaphore>> {
    lock(&device.semaphores).0.get(&semaphore.as_raw()).cloned()
}

unsafe extern "system" fn create(
    handle: vk::Device,
    info: &vk::SemaphoreCreateInfo,
    allocator: *const c_void,
    out: *mut u64,
) -> vk::Result {
    // SAFETY: the chain is valid, and the description that is passed on is either it or a plain timeline's.
    unsafe {
        let create = |info: &vk::SemaphoreCreateInfo, allocator| {
            counted::create("vkCreateSemaphore", "VkSemaphore", handle, std::ptr::from_ref(info).cast(), allocator, out)
        };
        if find::<vk::ExportSemaphoreCreateInfo>(info.p_next).is_none_or(|export| export.handle_types.is_empty()) {
            return create(info, allocator);
        }
        let timeline = find::<vk::SemaphoreTypeCreateInfo>(info.p_next)
            .filter(|kind| kind.semaphore_type == vk::SemaphoreType::TIMELINE);
        if !instance::can_export(timeline.is_some()) {
            MACHINE.violation("vkCreateSemaphore: this kind of semaphore cannot be exported".into());
            return vk::Result::ERROR_INVALID_EXTERNAL_HANDLE;
        }
        let mut kind = vk::SemaphoreTypeCreateInfo::default()
            .semaphore_type(vk::SemaphoreType::TIMELINE)
            .initial_value(timeline.map_or(0, |kind| kind.initial_value));
        let result = create(&vk::SemaphoreCreateInfo::default().push_next(&mut kind), std::ptr::null());
        if result == vk::Result::SUCCESS {
            let device = device::of(handle);
            let shared = SharedSemaphore {
                device: RwLock::new(Some(device.clone())),
                handle: vk::Semaphore::from_raw(*out),
                binary: timeline.is_none().then(Mutex::default),
                host_signalled: AtomicBool::new(false),
                signalling: Mutex::new(()),
            };
            lock(&device.semaphores).0.insert(*out, Arc::new(shared));
        }
        result
    }
}

unsafe extern "system" fn destroy(handle: vk::Device, semaphore: vk::Semaphore, allocator: *const c_void) {
    // SAFETY: the call is passed on as it came, or put off.
    unsafe {
        match shared(&device::of(handle), semaphore) {
            Some(_) => _ = device::destroyed("VkSemaphore", semaphore.as_raw()),
            None => counted::destroy("vkDestroySemaphore", "VkSemaphore", handle, semaphore.as_raw(), allocator),
        }
    }
}

unsafe extern "system" fn export(handle: vk::Device, info: &vk::SemaphoreGetFdInfoKHR, out: *mut i32) -> vk::Result {
    enter!("vkGetSemaphoreFdKHR");
    // SAFETY: the device is live, the name ends in NUL, and `out` is there to be written.
    unsafe {
        let Some(shared) = shared(&device::of(handle), info.semaphore) else {
            MACHINE.violation("vkGetSemaphoreFdKHR: the semaphore was not created for export".into());
            return vk::Result::ERROR_INVALID_EXTERNAL_HANDLE;
        };
        *out = libc::memfd_create(c"semaphore".as_ptr(), libc::MFD_CLOEXEC);
        let Some(file) = FileId::of(*out) else { return vk::Result::ERROR_TOO_MANY_OBJECTS };
        lock(&MACHINE.ledger).watch_descriptor(*out);
        lock(&MACHINE.exports).insert(file, Export::Semaphore(shared));
    }
    vk::Result::SUCCESS
}

unsafe extern "system" fn signal_from_host(handle: vk::Device, info: &vk::SemaphoreSignalInfo) -> vk::Result {
    enter!("vkSignalSemaphore");
    // SAFETY: the call is passed on as it came.
    unsafe {
        let device = device::of(handle);
        let Some(shared) = shared(&device, info.semaphore) else {
            return device.command::<vk::PFN_vkSignalSemaphore>("vkSignalSemaphore")(handle, info);
        };
        if shared.is_binary() {
            MACHINE.violation("vkSignalSemaphore: the host cannot signal a binary semaphore".into());
        }
        shared.host_signalled.store(true, Ordering::SeqCst);
        shared.signal(info.value).map_or(vk::Result::ERROR_DEVICE_LOST, |()| vk::Result::SUCCESS)
    }
}

/// The timeline value that stands for one wait or signal of a submission.
fn value_for(device: &Device, semaphore: vk::Semaphore, value: u64, is_signal: bool) -> u64 {
    let Some(shared) = shared(device, semaphore) else { return value };
    let counted = if is_signal { shared.submit_signal(value) } else { shared.submit_wait(value) };
    counted.inspect_err(|rule| MACHINE.violation(format!("vkQueueSubmit: {rule}"))).unwrap_or(0)
}

unsafe extern "system" fn submit(
    queue: vk::Queue,
    count: u32,
    batches: *const vk::SubmitInfo,
    fence: vk::Fence,
) -> vk::Result {
    enter!("vkQueueSubmit");
    // SAFETY: the batches are valid. Each is passed on with other values, which the driver finds first in the chain.
    unsafe {
        let (device, batches) = (device::of(queue), list(batches, count));
        if device.lost.load(Ordering::SeqCst) {
            return vk::Result::ERROR_DEVICE_LOST;
        }
        let values = |semaphores: &[vk::Semaphore], given: &[u64], is_signal| -> Vec<u64> {
            let given = given.iter().copied().chain(std::iter::repeat(0));
            semaphores.iter().zip(given).map(|(&each, value)| value_for(&device, each, value, is_signal)).collect()
        };
        let values_of = |batch: &vk::SubmitInfo| {
            let given = find::<vk::TimelineSemaphoreSubmitInfo>(batch.p_next).copied().unwrap_or_default();
            let waits = list(batch.p_wait_semaphores, batch.wait_semaphore_count);
            let signals = list(batch.p_signal_semaphores, batch.signal_semaphore_count);
            (
                values(waits, list(given.p_wait_semaphore_values, given.wait_semaphore_value_count), false),
                values(signals, list(given.p_signal_semaphore_values, given.signal_semaphore_value_count), true),
            )
        };
        let values: Vec<_> = batches.iter().map(values_of).collect();
        let timelines: Vec<_> = std::iter::zip(batches, &values)
            .map(|(batch, (waits, signals))| vk::TimelineSemaphoreSubmitInfo {
                p_next: batch.p_next,
                ..vk::TimelineSemaphoreSubmitInfo::default()
                    .wait_semaphore_values(waits)
                    .signal_semaphore_values(signals)
            })
            .collect();
        let rewritten: Vec<_> = std::iter::zip(batches, &timelines)
            .map(|(batch, timeline)| vk::SubmitInfo { p_next: std::ptr::from_ref(timeline).cast(), ..*batch })
            .collect();
        let commands = batches.iter().flat_map(|batch| list(batch.p_command_buffers, batch.command_buffer_count));
        lock(&device.submitted_fences).insert(fence);
        inline::serve(&device, commands.copied());
        (device.next.fp_v1_0().queue_submit)(queue, count, rewritten.as_ptr(), fence)
    }
}

unsafe extern "system" fn submit2(
    queue: vk::Queue,
    count: u32,
    batches: *const vk::SubmitInfo2,
    fence: vk::Fence,
) -> vk::Result {
    enter!("vkQueueSubmit2");
    // SAFETY: the batches are valid, and each is passed on with other values.
    unsafe {
        let (device, batches) = (device::of(queue), list(batches, count));
        if device.lost.load(Ordering::SeqCst) {
            return vk::Result::ERROR_DEVICE_LOST;
        }
        let rewrite = |start, count, is_signal| -> Vec<vk::SemaphoreSubmitInfo> {
            let infos: &[vk::SemaphoreSubmitInfo] = list(start, count);
            infos.iter().map(|info| info.value(value_for(&device, info.semaphore, info.value, is_signal))).collect()
        };
        let semaphores_of = |batch: &vk::SubmitInfo2| {
            let waits = rewrite(batch.p_wait_semaphore_infos.cast(), batch.wait_semaphore_info_count, false);
            (waits, rewrite(batch.p_signal_semaphore_infos.cast(), batch.signal_semaphore_info_count, true))
        };
        let semaphores: Vec<_> = batches.iter().map(semaphores_of).collect();
        let rewritten: Vec<_> = std::iter::zip(batches, &semaphores)
            .map(|(batch, (waits, signals))| batch.wait_semaphore_infos(waits).signal_semaphore_infos(signals))
            .collect();
        let commands =
            batches.iter().flat_map(|batch| list(batch.p_command_buffer_infos, batch.command_buffer_info_count));
        lock(&device.submitted_fences).insert(fence);
        inline::serve(&device, commands.map(|info| info.command_buffer));
        device.command::<vk::PFN_vkQueueSubmit2>("vkQueueSubmit2")(queue, count, rewritten.as_ptr(), fence)
    }
}
