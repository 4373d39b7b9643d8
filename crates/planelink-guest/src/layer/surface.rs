//! Tells a scaled program of a surface that is smaller than the real one.
//!
//! The size that was last reported is remembered, so that a swapchain of that size can be made at the real one. A
//! program that asks for any other size took it from elsewhere, and is reported the real size from then on.

use std::{collections::HashMap, sync::Mutex};

use ash::vk;

use super::note_unchanged;
use crate::{settings, sync::lock};

/// What a program has been reported of a surface.
#[derive(Clone, Copy)]
enum ReportedSize {
    /// A fraction of this real size.
    FractionOf(vk::Extent2D),
    /// The real size, from now on.
    Real,
}

/// Those of one instance.
#[derive(Default)]
pub struct Surfaces(Mutex<HashMap<vk::SurfaceKHR, ReportedSize>>);

/// A side of 0, as a minimised window has, stays 0.
fn smaller(real: vk::Extent2D) -> vk::Extent2D {
    let scale = settings::current().map_or(1.0, |settings| settings.scale);
    let [width, height] = [real.width, real.height].map(|side| (f64::from(side) / scale).ceil() as u32);
    vk::Extent2D { width, height }
}

impl Surfaces {
    pub fn shrink(&self, surface: vk::SurfaceKHR, capabilities: &mut vk::SurfaceCapabilitiesKHR) {
        let (real, mut reported) = (capabilities.current_extent, lock(&self.0));
        let can_be_filled = capabilities.supported_usage_flags.contains(vk::ImageUsageFlags::TRANSFER_DST);
        if real.width != u32::MAX && can_be_filled && !matches!(reported.get(&surface), Some(ReportedSize::Real)) {
            reported.insert(surface, ReportedSize::FractionOf(real));
            capabilities.current_extent = smaller(real);
            capabilities.min_image_extent = smaller(capabilities.min_image_extent);
            capabilities.max_image_extent = smaller(capabilities.max_image_extent);
        }
    }

    /// The real size for a swapchain that the program wants at `asked`, unless it took that size from elsewhere.
    pub fn real_size(&self, surface: vk::SurfaceKHR, asked: vk::Extent2D, now: vk::Extent2D) -> Option<vk::Extent2D> {
        let reported = lock(&self.0).get(&surface).copied();
        let real = match reported {
            Some(ReportedSize::FractionOf(then)) => [now, then].into_iter().find(|real| smaller(*real) == asked),
            _ => None,
        };
        if real.is_none() {
            self.stop_shrinking(surface);
            note_unchanged("the program does not take its size from its surface, so it cannot be scaled");
        }
        real
    }

    pub fn stop_shrinking(&self, surface: vk::SurfaceKHR) {
        lock(&self.0).insert(surface, ReportedSize::Real);
    }

    pub fn forget(&self, surface: vk::SurfaceKHR) {
        lock(&self.0).remove(&surface);
    }
}
