//! The pointer that is drawn over the large picture, in the shape that the program has chosen.
//!
//! It is a window, so it moves at the mouse's rate and not at the program's.

use std::sync::Arc;

use x11rb::protocol::{
    shape::{ConnectionExt as _, SK, SO},
    xfixes::{ConnectionExt as _, GetCursorImageReply},
    xproto::{
        ChangeWindowAttributesAux, ClipOrdering, ConfigureWindowAux, ConnectionExt as _, CreateWindowAux,
        GcontextWrapper, ImageFormat, PixmapWrapper, Rectangle, Window,
    },
};

use super::{
    geometry::Point,
    overlay::create_window,
    server::{Outcome, Server, unless_refused},
};

pub struct Cursor {
    server: Arc<Server>,
    window: Window,
    hot_spot: Point,
    /// The number of the shape that it has.
    serial: Option<u32>,
    /// The program has hidden it, as for mouse look.
    pub is_blank: bool,
    drawn_at: Option<Point>,
}

/// With no compositor a window cannot be translucent, so a pixel is there or not.
fn is_solid(pixel: u32) -> bool {
    pixel >> 24 >= 0x80
}

impl Cursor {
    pub fn new(server: &Arc<Server>, parent: Window) -> Outcome<Self> {
        let window = create_window(server, parent, [1, 1], &CreateWindowAux::new())?;
        server.connection.shape_rectangles(SO::SET, SK::INPUT, ClipOrdering::UNSORTED, window, 0, 0, &[])?;
        Ok(Self { server: server.clone(), window, hot_spot: [0, 0], serial: None, is_blank: true, drawn_at: None })
    }

    /// Takes the shape that the real one would have now.
    pub fn update(&mut self) -> Outcome {
        let asked = self.server.connection.xfixes_get_cursor_image()?.reply().map_err(Into::into);
        match unless_refused(asked)? {
            Some(image) if self.serial.replace(image.cursor_serial) != Some(image.cursor_serial) => {
                self.draw_at(None)?;
                self.is_blank = !image.cursor_image.iter().copied().any(is_solid);
                if self.is_blank { Ok(()) } else { self.take_shape(&image) }
            }
            _ => Ok(()),
        }
    }

    fn take_shape(&mut self, image: &GetCursorImageReply) -> Outcome {
        let (connection, depth) = (&self.server.connection, self.server.screen.root_depth);
        let GetCursorImageReply { width, height, cursor_image: ref pixels, .. } = *image;
        let channel_bits = if depth == 30 { 10 } else { 8 };
        let opaque = pixels.iter().flat_map(|pixel| {
            let [blue, green, red, alpha] = pixel.to_le_bytes().map(u32::from);
            let most = (1 << channel_bits) - 1;
            let add = |all: u32, channel: u32| all << channel_bits | (channel * most / alpha.max(1)).min(most);
            [red, green, blue].into_iter().fold(0, add).to_ne_bytes()
        });
        let pixmap = PixmapWrapper::create_pixmap(connection, depth, self.window, width, height)?;
        let pen = GcontextWrapper::create_gc(connection, self.window, &Default::default())?;
        let (format, bytes) = (ImageFormat::Z_PIXMAP, Vec::from_iter(opaque));
        connection.put_image(format, pixmap.pixmap(), pen.gcontext(), width, height, 0, 0, 0, depth, &bytes)?;
        connection.change_window_attributes(
            self.window,
            &ChangeWindowAttributesAux::new().background_pixmap(pixmap.pixmap()),
        )?;
        connection.configure_window(
            self.window,
            &ConfigureWindowAux::new().width(u32::from(width)).height(u32::from(height)),
        )?;

        let mut runs = Vec::new();
        for (y, row) in (0..).zip(pixels.chunks(width.into())) {
            let mut x = 0;
            for run in row.chunk_by(|one, next| is_solid(*one) == is_solid(*next)) {
                runs.extend(is_solid(run[0]).then_some(Rectangle { x, y, width: run.len() as u16, height: 1 }));
                x += run.len() as i16;
            }
        }
        connection.shape_rectangles(SO::SET, SK::BOUNDING, ClipOrdering::UNSORTED, self.window, 0, 0, &runs)?;
        self.hot_spot = [image.xhot, image.yhot].map(Into::into);
        Ok(())
    }

    /// The point is in its parent. With none it is not drawn.
    pub fn draw_at(&mut self, point: Option<Point>) -> Outcome {
        let (connection, point) = (&self.server.connection, point.filter(|_| !self.is_blank));
        match (std::mem::replace(&mut self.drawn_at, point), point) {
            (Some(_), None) => _ = connection.unmap_window(self.window)?,
            (old, Some([x, y])) if old != point => {
                let place = ConfigureWindowAux::new().x(x - self.hot_spot[0]).y(y - self.hot_spot[1]);
                connection.configure_window(self.window, &place)?;
                connection.map_window(self.window)?;
            }
            _ => {}
        }
        Ok(())
    }
}

impl Drop for Cursor {
    fn drop(&mut self) {
        let _ = self.server.connection.destroy_window(self.window);
    }
}
