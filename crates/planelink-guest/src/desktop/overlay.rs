//! Our large window, which no window manager frames or focuses.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU32, Ordering},
};

use x11rb::{
    COPY_DEPTH_FROM_PARENT, COPY_FROM_PARENT,
    connection::Connection,
    protocol::{
        shape::{ConnectionExt as _, SK, SO},
        xproto::{
            AtomEnum, ClipOrdering, ConfigureWindowAux, ConnectionExt as _, CreateWindowAux, EventMask, PropMode,
            Rectangle, StackMode, Window, WindowClass,
        },
    },
    wrapper::ConnectionExt as _,
};

use super::{
    geometry::{Layout, Rect},
    server::{Outcome, Server},
};

/// Its windows last until a swapchain on it has let go too.
pub struct Overlay {
    /// The window for a Vulkan surface, and its size.
    pub picture: Window,
    pub size: [u32; 2],
    pub(super) swapchain: u64,
    /// The picture's parent, which has the black bars.
    pub(super) outer: Window,
    exposures: AtomicU32,
    is_broken: AtomicBool,
    server: Arc<Server>,
}

/// Makes a window that is not mapped.
pub(super) fn create_window(
    server: &Server,
    parent: Window,
    size: [u32; 2],
    more: &CreateWindowAux,
) -> Outcome<Window> {
    let (window, [width, height], class) =
        (server.connection.generate_id()?, size.map(|side| side as u16), WindowClass::INPUT_OUTPUT);
    server
        .connection
        .create_window(COPY_DEPTH_FROM_PARENT, window, parent, 0, 0, width, height, 0, class, COPY_FROM_PARENT, more)?
        .check()?;
    Ok(window)
}

impl Overlay {
    pub(super) fn new(server: &Arc<Server>, swapchain: u64, size: [u32; 2]) -> Outcome<Self> {
        let framing = CreateWindowAux::new().override_redirect(1).background_pixel(server.screen.black_pixel);
        let framing = framing.event_mask(EventMask::POINTER_MOTION | EventMask::ENTER_WINDOW);
        let outer = create_window(server, server.screen.root, size, &framing)?;
        let (exposures, is_broken) = Default::default();
        let mut overlay = Self { picture: 0, size, swapchain, outer, exposures, is_broken, server: server.clone() };
        for (property, text) in
            [(AtomEnum::WM_NAME, &b"planelink"[..]), (AtomEnum::WM_CLASS, b"planelink\0planelink\0")]
        {
            server.connection.change_property8(PropMode::REPLACE, outer, property, AtomEnum::STRING, text)?;
        }
        overlay.picture = create_window(server, outer, size, &CreateWindowAux::new().event_mask(EventMask::EXPOSURE))?;
        server.connection.map_window(overlay.picture)?;
        Ok(overlay)
    }

    /// Puts it above all else, with a hole for input over the program's window. `has_peephole` leaves one pixel of that
    /// window in view.
    pub(super) fn raise(&self, Layout { small, picture, outer, .. }: Layout, has_peephole: bool) -> Outcome {
        let connection = &self.server.connection;
        let within = |rect: Rect| Rectangle {
            x: (rect.start[0] - outer.start[0]) as i16,
            y: (rect.start[1] - outer.start[1]) as i16,
            width: rect.size[0] as u16,
            height: rect.size[1] as u16,
        };
        let corner = within(picture);
        connection
            .configure_window(self.picture, &ConfigureWindowAux::new().x(i32::from(corner.x)).y(i32::from(corner.y)))?;
        let place =
            ConfigureWindowAux::new().x(outer.start[0]).y(outer.start[1]).width(outer.size[0]).height(outer.size[1]);
        connection.configure_window(self.outer, &place.stack_mode(StackMode::ABOVE))?;
        for (change, rect) in [(SO::SET, outer), (SO::SUBTRACT, small)] {
            connection.shape_rectangles(
                change,
                SK::INPUT,
                ClipOrdering::UNSORTED,
                self.outer,
                0,
                0,
                &[within(rect)],
            )?;
        }
        if has_peephole {
            let pixel = Rect { start: small.end().map(|end| end - 1), size: [1, 1] };
            for (change, rect) in [(SO::SET, outer), (SO::SUBTRACT, pixel)] {
                connection.shape_rectangles(
                    change,
                    SK::BOUNDING,
                    ClipOrdering::UNSORTED,
                    self.outer,
                    0,
                    0,
                    &[within(rect)],
                )?;
            }
        }
        Ok(connection.map_window(self.outer).map(drop)?)
    }

    pub(super) fn lower(&self) {
        let _ = self.server.connection.unmap_window(self.outer);
    }

    /// It changes when the picture must be drawn again.
    pub fn exposures(&self) -> u32 {
        self.exposures.load(Ordering::Relaxed)
    }

    pub(super) fn expose(&self) {
        self.exposures.fetch_add(1, Ordering::Relaxed);
    }

    /// Says that nothing can be shown in it. Another takes its place after a pause.
    pub fn set_broken(&self) {
        self.is_broken.store(true, Ordering::Relaxed);
    }

    pub fn is_broken(&self) -> bool {
        self.is_broken.load(Ordering::Relaxed)
    }
}

impl Drop for Overlay {
    fn drop(&mut self) {
        let _ = self.server.connection.destroy_window(self.outer).and_then(|_| self.server.connection.flush());
    }
}
