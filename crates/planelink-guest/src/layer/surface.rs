//! A program's surfaces, and the X11 windows behind them.

use std::{
    collections::HashMap,
    ptr,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
};

use ash::vk;

use crate::{desktop::ProgramWindow, sync::lock};

/// How a program reaches its window system. The addresses are of its own connections.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum System {
    Xcb(usize),
    Xlib(usize),
    Wayland,
    Other,
}

pub struct Surface {
    pub system: System,
    pub window: Option<Arc<ProgramWindow>>,
    /// Its next swapchains are made as the program asks, and get no work.
    is_left_alone: AtomicBool,
    /// The program draws into images of its own that share a swapchain's memory, and so never into ours.
    pub is_aliased: AtomicBool,
}

/// Those of one instance.
#[derive(Default)]
pub struct Surfaces(Mutex<HashMap<vk::SurfaceKHR, Arc<Surface>>>);

impl Surface {
    fn new(system: System, window: Option<u32>) -> Arc<Self> {
        Arc::new(Self {
            system,
            window: window.map(ProgramWindow::new),
            is_left_alone: false.into(),
            is_aliased: false.into(),
        })
    }

    pub fn leave_alone(&self) {
        self.is_left_alone.store(true, Ordering::Relaxed);
    }

    /// Whether its next swapchain is to be left alone. After a failure, the one after that is tried again.
    pub fn take_left_alone(&self) -> bool {
        self.is_left_alone.swap(false, Ordering::Relaxed) || self.is_aliased.load(Ordering::Relaxed)
    }

    /// Makes a surface of the same kind for another window, on the program's connection.
    ///
    /// # Safety
    /// The functions are those of this surface's instance. The surface is alive, and so is the window.
    pub unsafe fn create_like(
        &self,
        instance: vk::Instance,
        functions: &Creators,
        window: u32,
    ) -> ash::prelude::VkResult<vk::SurfaceKHR> {
        let mut made = vk::SurfaceKHR::null();
        // SAFETY: the program has used the same function with the same connection, which lasts as long as its surface.
        let code = unsafe {
            match self.system {
                System::Xcb(address) => {
                    let info =
                        vk::XcbSurfaceCreateInfoKHR::default().connection(ptr::with_exposed_provenance_mut(address));
                    (functions.xcb.create_xcb_surface_khr)(instance, &info.window(window), ptr::null(), &mut made)
                }
                System::Xlib(address) => {
                    let info = vk::XlibSurfaceCreateInfoKHR::default().dpy(ptr::with_exposed_provenance_mut(address));
                    (functions.xlib.create_xlib_surface_khr)(
                        instance,
                        &info.window(window.into()),
                        ptr::null(),
                        &mut made,
                    )
                }
                System::Wayland | System::Other => vk::Result::ERROR_EXTENSION_NOT_PRESENT,
            }
        };
        code.result_with_success(made)
    }
}

/// The next layer's functions that make surfaces.
pub struct Creators {
    pub xcb: ash::khr::xcb_surface::InstanceFn,
    pub xlib: ash::khr::xlib_surface::InstanceFn,
    pub wayland: ash::khr::wayland_surface::InstanceFn,
}

impl Surfaces {
    /// # Safety
    /// The program has just made the surface so.
    pub unsafe fn add(&self, handle: vk::SurfaceKHR, system: System, window: Option<u32>) {
        lock(&self.0).insert(handle, Surface::new(system, window));
    }

    pub fn get(&self, handle: vk::SurfaceKHR) -> Arc<Surface> {
        lock(&self.0).entry(handle).or_insert_with(|| Surface::new(System::Other, None)).clone()
    }

    pub fn forget(&self, handle: vk::SurfaceKHR) {
        lock(&self.0).remove(&handle);
    }
}
