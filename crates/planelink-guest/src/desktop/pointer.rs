//! Keeps the real pointer in the program's window for as long as the user sees one over the large picture.
//!
//! A pointer that enters the picture is caught: hidden, and moved to the matching point of the window. One that leaves
//! the window is let go at the matching point beyond the picture, if there is one. There is no grab, which would take
//! the events from the program.

use std::sync::Arc;

use x11rb::{
    connection::Connection,
    protocol::{xfixes::ConnectionExt as _, xproto::Window},
};

use super::{
    cursor::Cursor,
    geometry::{Layout, Point},
    server::{Outcome, Server},
};

pub struct Pointer {
    server: Arc<Server>,
    layout: Layout,
    cursor: Cursor,
    is_caught: bool,
    /// They let it slide along the sides where it cannot leave.
    barriers: Vec<u32>,
    closed_sides: [[bool; 2]; 2],
}

impl Pointer {
    /// One that is in the program's window already stays on what it points at.
    pub fn new(server: &Arc<Server>, outer: Window, layout: Layout) -> Outcome<Self> {
        let (server, cursor, closed_sides) = (server.clone(), Cursor::new(server, outer)?, Default::default());
        let mut pointer = Self { server, layout, cursor, is_caught: false, barriers: Vec::new(), closed_sides };
        pointer.set_caught(layout.small.contains(pointer.server.pointer()?.0))?;
        Ok(pointer)
    }

    pub fn update_shape(&mut self) -> Outcome {
        let is_over_program = self.is_caught && self.layout.small.contains(self.server.pointer()?.0);
        if is_over_program { self.cursor.update() } else { Ok(()) }
    }

    pub fn follow(&mut self) -> Outcome {
        let (Layout { small, picture, outer, monitor }, (mut real, is_held, _)) = (self.layout, self.server.pointer()?);
        let seen = small.carry(real, picture);
        // During a drag the events go to the window in which it began, wherever the pointer is.
        if !is_held && !self.is_caught && outer.contains(real) {
            real = small.nearest(picture.carry(real, small));
            self.set_caught(true)?;
            self.server.warp(real)?;
            self.cursor.update()?;
        } else if !is_held && self.is_caught && !small.contains(real) {
            if self.can_leave() && !outer.contains(monitor.nearest(seen)) {
                self.set_caught(false)?;
                self.server.warp(seen)?;
            } else {
                real = small.nearest(real);
                self.server.warp(real)?;
            }
        }
        self.place_barriers()?;
        let [x, y]: Point = small.carry(real, picture);
        self.cursor.draw_at(self.is_caught.then_some([x - outer.start[0], y - outer.start[1]]))
    }

    /// Xwayland cannot move the pointer onto a window that is not its own.
    fn can_leave(&self) -> bool {
        !self.cursor.is_blank && !self.server.is_xwayland
    }

    fn set_caught(&mut self, is_caught: bool) -> Outcome {
        let (connection, root) = (&self.server.connection, self.server.screen.root);
        match (std::mem::replace(&mut self.is_caught, is_caught), is_caught) {
            (false, true) => _ = connection.xfixes_hide_cursor(root)?,
            (true, false) => _ = connection.xfixes_show_cursor(root)?,
            _ => {}
        }
        self.place_barriers()
    }

    fn place_barriers(&mut self) -> Outcome {
        let is_closed = |side: bool| self.is_caught && (side || !self.can_leave());
        let closed = self.layout.closed_sides().map(|sides| sides.map(is_closed));
        if std::mem::replace(&mut self.closed_sides, closed) == closed {
            return Ok(());
        }
        let (connection, small) = (&self.server.connection, self.layout.small);
        self.barriers.drain(..).try_for_each(|barrier| connection.xfixes_delete_pointer_barrier(barrier).map(drop))?;
        for (axis, side) in [(0, 0), (0, 1), (1, 0), (1, 1)].into_iter().filter(|(axis, side)| closed[*axis][*side]) {
            // Negative ends make a line endless. The server lets a slanting movement through one that has ends.
            let mut ends = [[-2; 2], [-1; 2]];
            ends.iter_mut().for_each(|end| end[axis] = [small.start, small.end()][side][axis].max(0));
            let ([[x1, y1], [x2, y2]], id) = (ends.map(|end| end.map(|at| at as u16)), connection.generate_id()?);
            // The bits are for right, down, left and up. It may always go inwards.
            let inwards = 1u32 << (axis + 2 * side);
            connection.xfixes_create_pointer_barrier(
                id,
                self.server.screen.root,
                x1,
                y1,
                x2,
                y2,
                inwards.into(),
                &[],
            )?;
            self.barriers.push(id);
        }
        Ok(())
    }
}

impl Drop for Pointer {
    fn drop(&mut self) {
        // A connection that has failed has lost its barriers and its hiding too.
        let _ = self.set_caught(false);
    }
}
