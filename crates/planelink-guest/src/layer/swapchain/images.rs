//! What is fixed when a swapchain is created: its images, and how we read and write them.

use ash::vk;

use super::transfer::CopyMethod;

#[derive(Clone)]
pub struct Images {
    /// Those that the program draws into, and those that are shown. They are the same unless it is scaled.
    pub drawn: Vec<vk::Image>,
    pub shown: Vec<vk::Image>,
    pub drawn_size: vk::Extent2D,
    pub shown_size: vk::Extent2D,
    pub format: vk::Format,
    pub colour_space: f32,
    pub is_shared_by_families: bool,
    pub method: CopyMethod,
}

impl Images {
    pub fn are_scaled(&self) -> bool {
        self.drawn_size != self.shown_size
    }
}
