//! What identifies a compute device.

use std::fmt;

use crate::raw::{self, Functions, HipDeviceProperties};
use crate::{Api, Driver, Error, Result};

/// A compute device, with what is needed to pair it with a graphics device.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// Its place in the driver's list.
    pub ordinal: u32,
    /// Its marketing name.
    pub name: String,
    /// Equal to Vulkan's `deviceUUID`. `None` on HIP and ZLUDA, whose UUID never is.
    pub uuid: Option<[u8; 16]>,
    /// The adapter's LUID, on Windows.
    pub luid: Option<[u8; 8]>,
    /// Where it sits on the bus.
    pub pci: Option<PciAddress>,
    /// What to compile for, such as `sm_90` or `gfx1100`.
    pub architecture: String,
}

/// A PCI address, printed as `0000:3b:00.0`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PciAddress {
    /// The domain, or segment.
    pub domain: u32,
    /// The bus.
    pub bus: u32,
    /// The device on the bus.
    pub device: u32,
    /// The function of the device.
    pub function: u32,
}

impl PciAddress {
    fn parse(text: &str) -> Option<Self> {
        let (domain, rest) = text.split_once(':')?;
        let (bus, rest) = rest.split_once(':')?;
        let (device, function) = rest.split_once('.')?;
        let hex = |digits| u32::from_str_radix(digits, 16).ok();
        Some(Self { domain: hex(domain)?, bus: hex(bus)?, device: hex(device)?, function: hex(function)? })
    }
}

impl fmt::Display for PciAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:04x}:{:02x}:{:02x}.{:x}", self.domain, self.bus, self.device, self.function)
    }
}

/// The text up to the first NUL.
pub(crate) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}

pub(crate) fn count(functions: &Functions) -> Result<u32> {
    let mut count = 0;
    // SAFETY: `count` is writable.
    unsafe { functions.device_count(&mut count) }?;
    Ok(count.max(0) as u32)
}

pub(crate) fn attribute(functions: &Functions, attribute: u32, device: i32) -> Result<i32> {
    let mut value = 0;
    // SAFETY: `value` is writable.
    unsafe { functions.device_attribute(&mut value, attribute, device) }?;
    Ok(value)
}

fn handle(functions: &Functions, ordinal: u32) -> Result<i32> {
    let mut device = 0;
    // SAFETY: `device` is writable.
    unsafe { functions.device(&mut device, i32::try_from(ordinal).unwrap_or(i32::MAX)) }?;
    Ok(device)
}

fn name(functions: &Functions, device: i32) -> Result<String> {
    let mut name = [0u8; 320];
    // SAFETY: the buffer has the given length.
    unsafe { functions.device_name(name.as_mut_ptr().cast(), name.len() as i32, device) }?;
    Ok(text(&name))
}

/// ZLUDA exports what CUDA does, and shows itself only in its devices' names.
pub(crate) fn is_zluda(functions: &Functions) -> Result<bool> {
    if count(functions)? == 0 {
        return Err(Error::from_status(functions.device_count.name(), raw::ERROR_NO_DEVICE));
    }
    Ok(name(functions, handle(functions, 0)?)?.ends_with("[ZLUDA]"))
}

/// Whether an identifier was read. A driver that does not offer it is not at fault.
fn offered(result: Result<()>) -> Result<bool> {
    match result {
        Err(error) if error.is_unsupported() => Ok(false),
        other => other.map(|()| true),
    }
}

/// Describes a device, and gives the driver's handle for it.
pub(crate) fn describe(driver: &Driver, ordinal: u32) -> Result<(DeviceInfo, i32)> {
    let functions = driver.functions();
    let device = handle(functions, ordinal)?;
    let (mut uuid, mut luid, mut pci) = ([0u8; 16], [0u8; 8], [0u8; 32]);

    // Older ZLUDA releases have no PCI query, and its device handles are HIP's.
    let locator = driver.hip().unwrap_or(functions);
    // SAFETY: the buffer has the given length.
    offered(unsafe { locator.device_pci(pci.as_mut_ptr().cast(), pci.len() as i32, device) })?;
    // SAFETY: `uuid` is writable.
    let has_uuid = driver.api() == Api::Cuda && offered(unsafe { functions.device_uuid(&mut uuid, device) })?;

    let architecture = if driver.api() == Api::Hip {
        let mut properties = HipDeviceProperties::default();
        // SAFETY: the struct is the one that this symbol fills.
        unsafe { functions.device_properties(&mut properties, device) }?;
        luid = properties.luid;
        // Target features follow the name, as in `gfx90a:xnack-`.
        text(&properties.architecture).split(':').next().unwrap_or_default().to_owned()
    } else {
        if driver.library().is_windows() {
            // SAFETY: the LUID takes eight bytes, and the mask one word.
            offered(unsafe { functions.device_luid(luid.as_mut_ptr().cast(), &mut 0, device) })?;
        }
        let major = attribute(functions, raw::CUDA_DEVICE_CAPABILITY_MAJOR, device)?;
        format!("sm_{major}{}", attribute(functions, raw::CUDA_DEVICE_CAPABILITY_MINOR, device)?)
    };
    let info = DeviceInfo {
        ordinal,
        name: name(functions, device)?,
        uuid: has_uuid.then_some(uuid),
        luid: (driver.library().is_windows() && luid != [0; 8]).then_some(luid),
        pci: PciAddress::parse(&text(&pci)),
        architecture,
    };
    Ok((info, device))
}

#[cfg(test)]
mod tests {
    use super::PciAddress;

    #[test]
    fn pci_addresses_are_hexadecimal_in_either_case_and_any_width() {
        let address = PciAddress::parse("00000001:3B:1f.2").unwrap();
        assert_eq!(address, PciAddress { domain: 1, bus: 0x3b, device: 0x1f, function: 2 });
        assert_eq!(address.to_string(), "0001:3b:1f.2");
        assert_eq!(PciAddress::parse(""), None);
        assert_eq!(PciAddress::parse("0000:3b:00"), None);
    }
}
