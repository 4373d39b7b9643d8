//! Keeps the server from telling a program that its window is covered. Chromium, for one, then stops drawing.
//!
//! A window within a redirected one is never covered, and a compositor redirects every frame. Without one, we redirect
//! the program's frame ourselves, and the server goes on showing it as before.

use std::sync::Arc;

use x11rb::{
    connection::RequestConnection,
    protocol::{
        composite::{self, ConnectionExt as _, Redirect},
        xproto::Window,
    },
};

use super::server::{Outcome, Place, Server};

/// It lasts until it is dropped.
pub struct Uncovered {
    server: Arc<Server>,
    redirected: Option<Window>,
    /// There is no frame to redirect, so some of the window must stay in view.
    pub needs_peephole: bool,
}

impl Uncovered {
    pub fn new(server: &Arc<Server>, place: &Place) -> Outcome<Self> {
        let is_needed = !server.has_compositor()?;
        let has_extension = server.connection.extension_information(composite::X11_EXTENSION_NAME)?.is_some();
        let redirected = (is_needed && has_extension && place.frame != place.top).then_some(place.frame);
        if let Some(frame) = redirected {
            server.connection.composite_redirect_window(frame, Redirect::AUTOMATIC)?;
        }
        Ok(Self { server: server.clone(), redirected, needs_peephole: is_needed && redirected.is_none() })
    }
}

impl Drop for Uncovered {
    fn drop(&mut self) {
        if let Some(frame) = self.redirected {
            let _ = self.server.connection.composite_unredirect_window(frame, Redirect::AUTOMATIC);
        }
    }
}
