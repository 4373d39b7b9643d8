//! Vulkan's result codes as errors.

use ash::{prelude::VkResult, vk};

use crate::{Error, ErrorKind, Result};

pub(super) trait Call<T> {
    /// Names the call that gave this result.
    fn of(self, call: &str) -> Result<T>;
}

impl<T> Call<T> for VkResult<T> {
    fn of(self, call: &str) -> Result<T> {
        self.map_err(|code| {
            let remedy = match code {
                vk::Result::ERROR_DEVICE_LOST => "the device must be created anew; a kernel may have faulted",
                vk::Result::ERROR_OUT_OF_DEVICE_MEMORY => {
                    "free GPU memory, or use smaller planes or fewer frames in flight"
                }
                vk::Result::ERROR_OUT_OF_HOST_MEMORY => "free host memory",
                vk::Result::ERROR_TOO_MANY_OBJECTS => "close some files, or raise the limit on them",
                vk::Result::ERROR_INCOMPATIBLE_DRIVER => "install a Vulkan driver (with no GPU, mesa-vulkan-drivers)",
                vk::Result::ERROR_LAYER_NOT_PRESENT => "install the layer (validation is vulkan-validationlayers)",
                _ => "`planelink probe` shows what this driver can do",
            };
            let kind = if code == vk::Result::ERROR_DEVICE_LOST { ErrorKind::DeviceLost } else { ErrorKind::Driver };
            let message = format!("{call} failed with VK_{code:?} ({}): {remedy}", code.as_raw());
            Error::from_call(kind, call, code.as_raw().into(), message)
        })
    }
}

pub(super) fn foreign_object() -> Error {
    Error::invalid("the object belongs to another graphics API than the link")
}
