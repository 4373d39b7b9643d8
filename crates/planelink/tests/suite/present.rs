//! Frames on their way to a real swapchain, on an X server of the test's own.

use std::{
    ffi::{CString, c_char, c_int, c_void},
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
};

use planelink::{
    Format, PlaneDesc, Route,
    vulkan::{Headless, Submission, TextureDesc, ash, ash::vk},
};

use crate::{
    app::App,
    data::any_texels,
    machine::{Job, Kind, Machine},
};

const SIZE: [u32; 2] = [64, 48];
const FORMAT: Format = Format::Bgra8Unorm;

#[repr(C)]
struct Screens {
    /// A screen starts with its root window.
    first: *const u32,
    remaining: c_int,
    index: c_int,
}

/// A virtual screen, and a connection to it. The root window is the one presented to.
struct Screen {
    server: Child,
    xcb: libloading::Library,
    connection: *mut c_void,
    root: u32,
}

impl Screen {
    fn start() -> Self {
        let arguments = ["-displayfd", "1", "-nolisten", "tcp", "-screen", "0", &format!("{}x{}x24", SIZE[0], SIZE[1])];
        let server = Command::new("Xvfb").args(arguments).stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
        let mut server = server.expect("Xvfb is installed; scripts/test installs it");
        let mut number = String::new();
        BufReader::new(server.stdout.as_mut().unwrap()).read_line(&mut number).unwrap();
        let display = CString::new(format!(":{}", number.trim())).unwrap();
        // SAFETY: these are libxcb's signatures.
        unsafe {
            let xcb = libloading::Library::new("libxcb.so.1").unwrap();
            let connect = xcb.get::<extern "C" fn(*const c_char, *mut c_int) -> *mut c_void>(b"xcb_connect").unwrap();
            let connection = connect(display.as_ptr(), std::ptr::null_mut());
            let setup = xcb.get::<extern "C" fn(*mut c_void) -> *const c_void>(b"xcb_get_setup").unwrap()(connection);
            assert!(!setup.is_null(), "no connection to {display:?}");
            let root =
                *xcb.get::<extern "C" fn(*const c_void) -> Screens>(b"xcb_setup_roots_iterator").unwrap()(setup).first;
            Self { server, xcb, connection, root }
        }
    }

    /// What the screen shows, as blue, green, red and an unused byte.
    fn pixels(&self) -> Vec<u8> {
        type GetImage = extern "C" fn(*mut c_void, u8, u32, i16, i16, u16, u16, u32) -> u32;
        type Reply = extern "C" fn(*mut c_void, u32, *mut c_void) -> *const u8;
        const Z_PIXMAP: u8 = 2;
        const REPLY_HEADER_BYTES: usize = 32;
        // SAFETY: these are libxcb's signatures, and the reply holds four bytes for each pixel.
        unsafe {
            let get_image = self.xcb.get::<GetImage>(b"xcb_get_image").unwrap();
            let cookie = get_image(self.connection, Z_PIXMAP, self.root, 0, 0, SIZE[0] as u16, SIZE[1] as u16, !0);
            let reply =
                self.xcb.get::<Reply>(b"xcb_get_image_reply").unwrap()(self.connection, cookie, std::ptr::null_mut());
            assert!(!reply.is_null());
            std::slice::from_raw_parts(reply.add(REPLY_HEADER_BYTES), (SIZE[0] * SIZE[1] * 4) as usize).to_vec()
        }
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = self.server.kill().and_then(|()| self.server.wait());
    }
}

/// The layer loses track of a batch that waits for a signal from the host, and so of the semaphore that the batch
/// signals for the present. The inline case has the same semaphores and barriers, no such wait, and no message.
#[test]
fn a_workers_frames_reach_a_swapchain() {
    present_frames(Kind::Cpu, &["SYNC-HAZARD-PRESENT-AFTER-READ"]);
}

#[test]
fn inline_frames_reach_a_swapchain() {
    present_frames(Kind::CudaStandIn, &[]);
}

fn present_frames(kind: Kind, false_alarms: &'static [&str]) {
    let screen = Screen::start();
    // SAFETY: the other two depend only on the first.
    let builder = unsafe {
        Headless::builder()
            .instance_extension(ash::khr::surface::NAME)
            .instance_extension(ash::khr::xcb_surface::NAME)
            .device_extension(ash::khr::swapchain::NAME)
    };
    // SAFETY: an ordinary acquire, submit and present loop, whose objects are destroyed once the queue is idle.
    Machine::run_with(kind, builder, false_alarms, |machine| unsafe {
        let (gpu, app) = (&machine.gpu, App::new(machine));
        let surfaces = ash::khr::surface::Instance::new(gpu.entry(), gpu.instance());
        let swapchains = ash::khr::swapchain::Device::new(gpu.instance(), gpu.raw_device());
        let info = vk::XcbSurfaceCreateInfoKHR::default().connection(screen.connection).window(screen.root);
        let surface =
            ash::khr::xcb_surface::Instance::new(gpu.entry(), gpu.instance()).create_xcb_surface(&info, None).unwrap();
        let limits = surfaces.get_physical_device_surface_capabilities(gpu.physical_device(), surface).unwrap();
        let (format, usage) = (vk::Format::B8G8R8A8_UNORM, vk::ImageUsageFlags::TRANSFER_DST);
        let info = vk::SwapchainCreateInfoKHR::default()
            .surface(surface)
            .min_image_count(limits.min_image_count)
            .image_format(format)
            .image_extent(limits.current_extent)
            .image_array_layers(1)
            .image_usage(usage)
            .pre_transform(limits.current_transform)
            .composite_alpha(vk::CompositeAlphaFlagsKHR::OPAQUE)
            .present_mode(vk::PresentModeKHR::FIFO);
        let swapchain = swapchains.create_swapchain(&info, None).unwrap();
        let wrap = |image| {
            let desc = TextureDesc::new(image, format, limits.current_extent, usage, vk::ImageLayout::PRESENT_SRC_KHR);
            app.wrap(desc.layouts(vk::ImageLayout::UNDEFINED, vk::ImageLayout::PRESENT_SRC_KHR))
        };
        let images: Vec<_> = swapchains.get_swapchain_images(swapchain).unwrap().into_iter().map(wrap).collect();

        let mut link = machine.link(None);
        let input = link.plane(PlaneDesc::input("in", FORMAT, SIZE[0], SIZE[1])).unwrap();
        let output = link.plane(PlaneDesc::output("out", FORMAT, SIZE[0], SIZE[1])).unwrap();
        let work = machine.work(&mut link, Job::CopyBits, input, output);
        let colours = |bytes: &[u8]| bytes.chunks(4).flat_map(|pixel| pixel[..3].to_vec()).collect::<Vec<u8>>();
        for seed in 0..6 {
            let contents = any_texels(FORMAT, SIZE, seed);
            let source = machine.texture(Route::HOST_WORKER, FORMAT, SIZE, &contents);
            let [acquired, drawn] = [(); 2].map(|()| app.semaphore(vk::SemaphoreType::BINARY));
            let (index, _) = swapchains.acquire_next_image(swapchain, u64::MAX, acquired, vk::Fence::null()).unwrap();
            let (waits, signals) = ([(acquired, 0)], [(drawn, 0)]);
            let bindings = [input.bind(&source), output.bind(&images[index as usize])];
            let frame = link.submit_with(Submission::new().wait(&waits).signal(&signals), &work, &bindings).unwrap();
            link.wait_ready_to_present(frame).unwrap();
            let (drawn, swapchain, index) = ([drawn], [swapchain], [index]);
            let present =
                vk::PresentInfoKHR::default().wait_semaphores(&drawn).swapchains(&swapchain).image_indices(&index);
            gpu.with_queue(|queue| swapchains.queue_present(queue, &present)).unwrap();

            let shown = (0..3000).any(|_| {
                std::thread::sleep(std::time::Duration::from_millis(10));
                colours(&screen.pixels()) == colours(&contents)
            });
            assert!(shown, "frame {seed} never reached the screen");
        }
        drop((link, images, app));
        swapchains.destroy_swapchain(swapchain, None);
        surfaces.destroy_surface(surface, None);
    });
}
