//! A device, a link and two textures, all made through the C API.

use std::{
    ffi::{CStr, CString, c_void},
    mem::MaybeUninit,
    os::unix::ffi::OsStrExt,
    ptr::null_mut,
    sync::atomic::{AtomicUsize, Ordering},
};

use planelink::{
    Format,
    vulkan::{
        Headless, Texture,
        ash::vk::{self, Handle},
    },
};
use planelink_c::*;
use planelink_test_driver::{Flavour, StandIn};

pub const WIDTH: u32 = 13;
pub const HEIGHT: u32 = 5;

/// A zeroed struct with its size, and these fields set.
#[macro_export]
macro_rules! sized {
    ($name:ident { $($field:ident $(: $value:expr)?),* $(,)? }) => {
        $name { struct_size: size_of::<$name>(), $($field $(: $value)?,)* ..$crate::support::zeroed() }
    };
}

pub fn zeroed<T>() -> T {
    unsafe { std::mem::zeroed() }
}

pub fn text(pointer: *const std::ffi::c_char) -> String {
    assert!(!pointer.is_null());
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned()
}

#[track_caller]
pub fn ok(result: planelink_result) {
    assert_eq!(result, PLANELINK_OK, "{}", text(planelink_last_error()));
}

#[track_caller]
pub fn fails(result: planelink_result, kind: planelink_result, words: &str) {
    let message = text(planelink_last_error());
    assert!(result == kind && planelink_last_error_kind() == kind && message.contains(words), "{result}: {message}");
}

/// What a call gives through its last argument.
#[track_caller]
pub fn got<T>(call: impl FnOnce(*mut T) -> planelink_result) -> T {
    let mut value = MaybeUninit::uninit();
    ok(call(value.as_mut_ptr()));
    unsafe { value.assume_init() }
}

/// The handle that a call makes. Dropping it does what its `_destroy` does.
#[track_caller]
pub fn made<T>(call: impl FnOnce(*mut *mut T) -> planelink_result) -> Box<T> {
    unsafe { Box::from_raw(got(call)) }
}

pub fn picture(seed: u32) -> Vec<u8> {
    (0..WIDTH * HEIGHT * 4).map(|at| (at * 7 + seed * 31) as u8).collect()
}

/// Fails the test, once all else is dropped, if anything leaked or a rule was broken.
pub struct Witness {
    pub stand_in: StandIn,
}

impl Drop for Witness {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.stand_in.report().assert_clean();
        }
    }
}

/// Counts each `lock_queue` in the first number, and each `unlock_queue` in the second.
pub type Locks = [AtomicUsize; 2];

unsafe extern "C" fn count<const WHICH: usize>(locks: *mut c_void) {
    unsafe { (&*locks.cast::<Locks>())[WHICH].fetch_add(1, Ordering::SeqCst) };
}

pub struct Rig {
    pub link: Box<planelink_link>,
    pub resources: [Box<planelink_resource>; 2],
    pub device: Box<planelink_device>,
    pub planes: [planelink_plane; 2],
    pub textures: [Texture; 2],
    pub locks: Box<Locks>,
    pub gpu: Headless,
    pub witness: Witness,
}

impl Rig {
    pub fn new(route: planelink_route) -> Self {
        let witness = Witness { stand_in: StandIn::new(Flavour::Cuda) };
        // SAFETY: the stand-in is ours.
        let gpu = unsafe { Headless::builder().layer(witness.stand_in.layer()) }.open().unwrap();
        let locks = Box::<Locks>::default();

        let mut desc = device_desc(&gpu);
        let requirements = made(|out| unsafe {
            planelink_vulkan_requirements_query(desc.get_instance_proc_addr, desc.instance, desc.physical_device, out)
        });
        desc.enabled = &*requirements;
        desc.lock_queue = Some(count::<0>);
        desc.unlock_queue = Some(count::<1>);
        desc.user_data = locks.as_ptr().cast_mut().cast();
        let device = made(|out| unsafe { planelink_vulkan_device_create(&desc, out) });

        let driver = CString::new(witness.stand_in.path().as_os_str().as_bytes()).unwrap();
        let options = sized!(planelink_options { driver: driver.as_ptr(), route, timing: 1, timeout_ns: 60 << 30 });
        let link = made(|out| unsafe { planelink_device_link(Some(&device), &options, out) });
        let planes = [(c"in", PLANELINK_ACCESS_READ), (c"out", PLANELINK_ACCESS_WRITE)].map(|(name, access)| {
            let desc = planelink_plane_desc { name: name.as_ptr(), access, ..plane_desc() };
            got(|out| unsafe { planelink_link_plane(Some(&link), &desc, out) })
        });
        let textures = [(); 2].map(|()| gpu.texture(Format::Rgba8Unorm, WIDTH, HEIGHT).unwrap());
        let wrap =
            |texture| made(|out| unsafe { planelink_vulkan_wrap_texture(Some(&device), &texture_desc(texture), out) });
        Self { link, resources: textures.each_ref().map(wrap), device, planes, textures, locks, gpu, witness }
    }

    pub fn link(&self) -> Option<&planelink_link> {
        Some(&self.link)
    }

    pub fn bindings(&self) -> [planelink_binding; 2] {
        [0, 1].map(|index| sized!(planelink_binding { plane: self.planes[index], resource: &*self.resources[index] }))
    }

    pub fn submit(&self, work: &planelink_work) -> planelink_frame_id {
        got(|out| unsafe { planelink_link_submit(self.link(), Some(work), self.bindings().as_ptr(), 2, out) })
    }

    pub fn wait(&self, frame: planelink_frame_id) -> planelink_report {
        let mut report = sized!(planelink_report {});
        ok(unsafe { planelink_link_wait(self.link(), frame, &mut report) });
        report
    }

    pub fn draw(&self, seed: u32) {
        self.gpu.write(&self.textures[0], &picture(seed)).unwrap();
    }

    pub fn output(&self) -> Vec<u8> {
        self.gpu.read(&self.textures[1]).unwrap().wait().unwrap()
    }

    /// Lends a command buffer to `record`, and then the finished one to `submit`.
    pub fn commands<T>(&self, record: impl FnOnce(*mut c_void) -> T, submit: impl FnOnce(vk::CommandBuffer)) -> T {
        let device = self.gpu.raw_device();
        unsafe {
            let info = vk::CommandPoolCreateInfo::default().queue_family_index(self.gpu.queue_family());
            let pool = device.create_command_pool(&info, None).unwrap();
            let info = vk::CommandBufferAllocateInfo::default().command_pool(pool).command_buffer_count(1);
            let commands = device.allocate_command_buffers(&info).unwrap()[0];
            device.begin_command_buffer(commands, &Default::default()).unwrap();
            let recorded = record(commands.as_raw() as _);
            device.end_command_buffer(commands).unwrap();
            submit(commands);
            self.gpu.with_queue(|queue| device.queue_wait_idle(queue)).unwrap();
            device.destroy_command_pool(pool, None);
            recorded
        }
    }

    /// Records and submits one command buffer.
    pub fn run<T>(&self, record: impl FnOnce(*mut c_void) -> T) -> T {
        self.commands(record, |commands| {
            let buffers = [commands];
            let batch = [vk::SubmitInfo::default().command_buffers(&buffers)];
            let submit = |queue| unsafe { self.gpu.raw_device().queue_submit(queue, &batch, vk::Fence::null()) };
            self.gpu.with_queue(submit).unwrap();
        })
    }
}

pub fn device_desc(gpu: &Headless) -> planelink_vulkan_device_desc {
    let loader = gpu.entry().static_fn().get_instance_proc_addr;
    sized!(planelink_vulkan_device_desc {
        get_instance_proc_addr: unsafe {
            std::mem::transmute::<vk::PFN_vkGetInstanceProcAddr, planelink_vulkan_loader>(loader)
        },
        instance: gpu.instance().handle().as_raw() as _,
        physical_device: gpu.physical_device().as_raw() as _,
        device: gpu.raw_device().handle().as_raw() as _,
        queue: gpu.with_queue(Handle::as_raw) as _,
        queue_family: gpu.queue_family(),
        user_data: null_mut(),
    })
}

pub fn plane_desc() -> planelink_plane_desc {
    sized!(planelink_plane_desc {
        name: c"plane".as_ptr(),
        access: PLANELINK_ACCESS_READ,
        format: PLANELINK_FORMAT_RGBA8_UNORM,
        width: WIDTH,
        height: HEIGHT,
    })
}

pub fn texture_desc(texture: &Texture) -> planelink_vulkan_texture_desc {
    use vk::ImageUsageFlags as Usage;
    sized!(planelink_vulkan_texture_desc {
        image: texture.raw().as_raw() as _,
        format: planelink_vulkan_format_to_vk(PLANELINK_FORMAT_RGBA8_UNORM),
        width: WIDTH,
        height: HEIGHT,
        usage: (Usage::STORAGE | Usage::SAMPLED | Usage::TRANSFER_SRC | Usage::TRANSFER_DST).as_raw(),
        layout_before: vk::ImageLayout::GENERAL.as_raw() as u32,
    })
}
