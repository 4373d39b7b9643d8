//! Which kernels may run inline. A wrong guess costs the device, so it is only those whose every need is known to be
//! met there. docs/kernels.md lists what has been seen to work.

use planelink_driver::{Demands, Feature};

use super::Launch;

const SHARED_BYTES: u64 = 48 << 10;
/// What the driver takes of a block's shared memory.
const RESERVED_SHARED_BYTES: u64 = 1 << 10;
const LOCAL_BYTES: u32 = 1 << 10;

/// The error says what the kernel does that keeps it on a stream.
pub(crate) fn allow_inline(launch: &Launch, demands: Option<&Demands>) -> Result<(), String> {
    let demands = demands.ok_or("is in a module that does not tell what it needs")?;
    let asked = [
        launch.cluster.map(|_| Feature::Clusters),
        launch.cooperative.filter(|cooperative| *cooperative).map(|_| Feature::CooperativeLaunch),
    ];
    if let Some(feature) = demands.features.iter().copied().chain(asked.into_iter().flatten()).next() {
        return Err(feature.to_string());
    }
    let (fixed, dynamic) = (demands.shared_bytes, launch.shared_bytes);
    if u64::from(fixed) + u64::from(dynamic) + RESERVED_SHARED_BYTES > SHARED_BYTES {
        let most = SHARED_BYTES - RESERVED_SHARED_BYTES;
        return Err(format!(
            "has {fixed} bytes of static and {dynamic} of dynamic shared memory, where an inline one has {most} in all"
        ));
    }
    if demands.local_bytes > LOCAL_BYTES {
        let bytes = demands.local_bytes;
        return Err(format!("has {bytes} bytes of local memory a thread, where an inline one has {LOCAL_BYTES}"));
    }
    let threads: u32 = launch.block.iter().product();
    if demands.most_threads.is_some_and(|most| threads > most) || demands.block.is_some_and(|own| own != launch.block) {
        return Err(format!("was not compiled for a block of {:?} threads", launch.block));
    }
    Ok(())
}
