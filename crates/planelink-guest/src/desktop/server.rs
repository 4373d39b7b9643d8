//! Our connection to the X server, and what it can tell of a program's windows.

use std::{os::fd::AsRawFd, time::Duration};

use x11rb::{
    NONE,
    connection::{Connection, RequestConnection},
    errors::{ReplyError, ReplyOrIdError},
    protocol::{
        Event,
        randr::ConnectionExt as _,
        xfixes::ConnectionExt as _,
        xinput::{self, ConnectionExt as _, XIEventMask},
        xproto::{
            Atom, AtomEnum, ChangeWindowAttributesAux, ConnectionExt as _, EventMask, InputFocus, MapState, Screen,
            Window,
        },
    },
    rust_connection::RustConnection,
};

use super::geometry::{Point, Rect};

pub type Outcome<T = ()> = Result<T, ReplyOrIdError>;

x11rb::atom_manager! {
    Atoms: AtomsCookie { WM_STATE, _NET_WM_PID, _NET_WM_WINDOW_TYPE, _NET_WM_WINDOW_TYPE_TOOLTIP, }
}

pub struct Server {
    pub connection: RustConnection,
    pub screen: Screen,
    /// It can hide and hold the pointer.
    pub has_xfixes: bool,
    pub is_xwayland: bool,
    atoms: Atoms,
    /// The selection that a compositor owns.
    compositing: Atom,
}

/// Where a window is among the others.
pub struct Place {
    pub rect: Rect,
    pub is_viewable: bool,
    /// Its ancestor that is a child of the root: a window manager's frame, if it has one.
    pub frame: Window,
    /// Its ancestor that the program made as a window of the desktop.
    pub top: Window,
    /// It is a menu or the like.
    pub is_unmanaged: bool,
}

/// `None` where the server refuses, as it does for a window that has just gone.
pub fn unless_refused<T>(outcome: Outcome<T>) -> Outcome<Option<T>> {
    match outcome {
        Err(ReplyOrIdError::X11Error(_)) => Ok(None),
        other => other.map(Some),
    }
}

impl Server {
    pub fn connect() -> Result<Self, Box<dyn std::error::Error>> {
        let (connection, number) = x11rb::connect(None)?;
        let screen = connection.setup().roots.get(number).ok_or("there is no such screen")?.clone();
        // From version 2.1, raw events come whoever has a grab.
        connection.xinput_xi_query_version(2, 2)?.reply()?;
        let xfixes = connection.xfixes_query_version(5, 0).map_err(ReplyError::from).and_then(|asked| asked.reply());
        let (atoms, is_xwayland) = (Atoms::new(&connection)?.reply()?, is_xwayland(&connection, screen.root));
        let changes = ChangeWindowAttributesAux::new().event_mask(EventMask::SUBSTRUCTURE_NOTIFY);
        connection.change_window_attributes(screen.root, &changes)?;
        let has_xfixes = xfixes.is_ok_and(|version| version.major_version >= 5);
        let compositing = connection.intern_atom(false, format!("_NET_WM_CM_S{number}").as_bytes())?.reply()?.atom;
        Ok(Self { connection, screen, has_xfixes, is_xwayland, atoms, compositing })
    }

    pub fn has_compositor(&self) -> Outcome<bool> {
        Ok(self.is_xwayland || self.connection.get_selection_owner(self.compositing)?.reply()?.owner != NONE)
    }

    /// Asks for every key, and perhaps for every movement of the pointer.
    pub fn listen(&self, to_motion: bool) -> Outcome {
        let keys = XIEventMask::RAW_KEY_PRESS | XIEventMask::RAW_KEY_RELEASE;
        let mask = vec![if to_motion { keys | XIEventMask::RAW_MOTION } else { keys }];
        let events = xinput::EventMask { deviceid: xinput::Device::ALL_MASTER.into(), mask };
        Ok(self.connection.xinput_xi_select_events(self.screen.root, &[events]).map(drop)?)
    }

    pub fn next_event(&self, patience: Duration) -> Outcome<Option<Event>> {
        if let Some(event) = self.connection.poll_for_event()? {
            return Ok(Some(event));
        }
        let mut socket = libc::pollfd { fd: self.connection.stream().as_raw_fd(), events: libc::POLLIN, revents: 0 };
        // SAFETY: it only waits on the connection's descriptor.
        unsafe { libc::poll(&mut socket, 1, patience.as_millis() as i32 + 1) };
        Ok(self.connection.poll_for_event()?)
    }

    /// The window and its ancestors, without the root.
    fn lineage(&self, window: Window) -> Outcome<Vec<Window>> {
        let mut lineage = vec![window];
        loop {
            let tree = self.connection.query_tree(lineage[lineage.len() - 1])?.reply()?;
            if [tree.root, NONE].contains(&tree.parent) {
                return Ok(lineage);
            }
            lineage.push(tree.parent);
        }
    }

    fn numbers(&self, window: Window, property: Atom) -> Outcome<Vec<u32>> {
        let reply = self.connection.get_property(false, window, property, AtomEnum::ANY, 0, 8)?.reply()?;
        Ok(reply.value32().into_iter().flatten().collect())
    }

    pub fn rect(&self, window: Window) -> Outcome<Rect> {
        let start = self.connection.translate_coordinates(window, self.screen.root, 0, 0)?;
        let (size, start) = (self.connection.get_geometry(window)?.reply()?, start.reply()?);
        Ok(Rect { start: [start.dst_x, start.dst_y].map(Into::into), size: [size.width, size.height].map(Into::into) })
    }

    pub fn is_viewable(&self, window: Window) -> Outcome<bool> {
        Ok(self.connection.get_window_attributes(window)?.reply()?.map_state == MapState::VIEWABLE)
    }

    pub fn place(&self, window: Window) -> Outcome<Place> {
        let lineage = self.lineage(window)?;
        let (frame, mut managed) = (lineage[lineage.len() - 1], None);
        for ancestor in lineage {
            managed = if self.numbers(ancestor, self.atoms.WM_STATE)?.is_empty() { managed } else { Some(ancestor) };
        }
        let top = managed.unwrap_or(frame);
        let is_unmanaged = self.connection.get_window_attributes(top)?.reply()?.override_redirect;
        Ok(Place { rect: self.rect(window)?, is_viewable: self.is_viewable(window)?, frame, top, is_unmanaged })
    }

    /// The child of the root that gets the keys. `None` where they follow the pointer, as with no window manager.
    pub fn focused_frame(&self) -> Outcome<Option<Window>> {
        match self.connection.get_input_focus()?.reply()?.focus {
            NONE => Ok(Some(NONE)),
            focus if focus == u32::from(InputFocus::POINTER_ROOT) || focus == self.screen.root => Ok(None),
            focus => Ok(self.lineage(focus)?.pop()),
        }
    }

    /// Whether a window is a menu or the like of the program that has `top`. Tooltips do not count.
    pub fn is_popup_of(&self, window: Window, top: Window) -> Outcome<bool> {
        const LEAST_SIDE: u32 = 8;
        let client = |window: Window| window & !self.connection.setup().resource_id_mask;
        let process = |window| self.numbers(window, self.atoms._NET_WM_PID);
        let is_related =
            client(window) == client(top) || Some(process(top)?).filter(|id| !id.is_empty()) == Some(process(window)?);
        let is_tooltip =
            self.numbers(window, self.atoms._NET_WM_WINDOW_TYPE)?.contains(&self.atoms._NET_WM_WINDOW_TYPE_TOOLTIP);
        let rect = self.rect(window)?;
        let is_seen = rect.size.iter().all(|side| *side >= LEAST_SIDE) && rect.end().iter().all(|end| *end > 0);
        Ok(is_related && !is_tooltip && is_seen)
    }

    /// There is always one.
    pub fn monitors(&self) -> Outcome<Vec<Rect>> {
        let listed =
            self.connection.randr_get_monitors(self.screen.root, true).ok().and_then(|asked| asked.reply().ok());
        let listed = listed.into_iter().flat_map(|reply| reply.monitors).map(|monitor| Rect {
            start: [monitor.x, monitor.y].map(Into::into),
            size: [monitor.width, monitor.height].map(Into::into),
        });
        let listed = Vec::from_iter(listed);
        Ok(if listed.is_empty() { vec![self.rect(self.screen.root)?] } else { listed })
    }

    /// Where the pointer is, whether a button is held, and the child of the root beneath it.
    pub fn pointer(&self) -> Outcome<(Point, bool, Window)> {
        const BUTTONS: u16 = 0b111 << 8;
        let pointer = self.connection.query_pointer(self.screen.root)?.reply()?;
        Ok(([pointer.root_x, pointer.root_y].map(Into::into), u16::from(pointer.mask) & BUTTONS != 0, pointer.child))
    }

    pub fn warp(&self, [x, y]: Point) -> Outcome {
        Ok(self.connection.warp_pointer(NONE, self.screen.root, 0, 0, 0, 0, x as i16, y as i16).map(drop)?)
    }
}

/// Before version 23 only the names of its outputs tell.
fn is_xwayland(connection: &RustConnection, root: Window) -> bool {
    let has_named_output = || {
        let output = *connection.randr_get_screen_resources_current(root).ok()?.reply().ok()?.outputs.first()?;
        Some(connection.randr_get_output_info(output, 0).ok()?.reply().ok()?.name.starts_with(b"XWAYLAND"))
    };
    matches!(connection.extension_information("XWAYLAND"), Ok(Some(_))) || has_named_output() == Some(true)
}
