//! Scaling under gamescope, which places windows and the pointer itself and so has no room for an overlay.
//!
//! Its own Vulkan layer hands a swapchain's images straight to the compositor, which fits them to the screen whatever
//! their size, and draws the pointer by the size of the window. So there the swapchain itself is made larger. That layer
//! does so only for a window that fills its top-level one. Touches are mapped by the images' size, and so miss.

use super::server::Server;
use crate::{notice, settings::Scale};

/// gamescope's layer takes a window that is within this many pixels of its top-level one.
const SLACK: u32 = 2;

fn is(name: &str, wanted: impl Fn(&str) -> bool) -> bool {
    wanted(&std::env::var(name).unwrap_or_default())
}

/// Whether it is the program's compositor, and not only the host of another.
pub fn is_present() -> bool {
    is("GAMESCOPE_WAYLAND_DISPLAY", |socket| {
        !socket.is_empty() && is("WAYLAND_DISPLAY", |other| ["", socket].contains(&other))
    })
}

/// The size for the swapchain of a program that asks for `size`. With no window, gamescope's layer is above ours.
pub fn swapchain_size(window: Option<u32>, size: [u32; 2], scale: Scale) -> [u32; 2] {
    let has_layer = is("ENABLE_GAMESCOPE_WSI", |value| value == "1") && is("DISABLE_GAMESCOPE_WSI", str::is_empty);
    let server = Server::connect().ok();
    let fills_top = |window| {
        let (server, place) = server.as_ref().and_then(|server| Some((server, server.place(window).ok()?)))?;
        let top = server.rect(place.top).ok()?;
        Some(!place.is_unmanaged && (0..2).all(|axis| top.size[axis].abs_diff(place.rect.size[axis]) <= SLACK))
    };
    if !has_layer || window.is_some_and(|window| fills_top(window) != Some(true)) {
        notice::alert_once("gamescope's Vulkan layer does not present this window, so gamescope enlarges it itself");
        return size;
    }
    let screen = server.map(|server| [server.screen.width_in_pixels, server.screen.height_in_pixels].map(u32::from));
    // The screen that a game sees can be smaller than the one that gamescope fills.
    scale.apply(size, if scale == Scale::Fit { screen.unwrap_or(size) } else { [u16::MAX.into(); 2] })
}
