//! Finds the compute device that is the same GPU as a graphics device.

use planelink_driver::DeviceInfo;

use crate::{Error, GraphicsInfo, Result};

/// The one among `devices` that is the same GPU as `graphics`: by UUID, else by LUID, else by PCI address.
pub fn pair<'a>(graphics: &GraphicsInfo, devices: &'a [DeviceInfo]) -> Result<&'a DeviceInfo> {
    let by_uuid = |device: &&DeviceInfo| graphics.uuid.is_some() && device.uuid == graphics.uuid;
    let by_luid = |device: &&DeviceInfo| graphics.luid.is_some() && device.luid == graphics.luid;
    let by_pci = |device: &&DeviceInfo| graphics.pci.is_some() && device.pci == graphics.pci;
    let find = |same: &dyn Fn(&&DeviceInfo) -> bool| devices.iter().find(same);
    find(&by_uuid).or_else(|| find(&by_luid)).or_else(|| find(&by_pci)).ok_or_else(|| {
        let name = |name: &str, pci: Option<_>| match pci {
            Some(pci) => format!("\"{name}\" at {pci}"),
            None => format!("\"{name}\""),
        };
        let others: Vec<String> = devices.iter().map(|device| name(&device.name, device.pci)).collect();
        Error::unavailable(format!(
            "the graphics device {} is none of the compute devices [{}]; render on one of those, or make it visible \
             with CUDA_VISIBLE_DEVICES or HIP_VISIBLE_DEVICES",
            name(&graphics.name, graphics.pci),
            others.join(", "),
        ))
    })
}
