//! Which kernels may run inline. A wrong guess costs the device, so it is only those whose every need is known to be
//! met there. docs/kernels.md lists what has been seen to work.

use planelink_driver::{Demands, Feature};

use super::Launch;

/// The most that has run inline on hardware, static and dynamic together.
const SHARED_BYTES: u64 = 36 << 10;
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
    if u64::from(fixed) + u64::from(dynamic) > SHARED_BYTES {
        return Err(format!(
            "has {fixed} bytes of static and {dynamic} of dynamic shared memory, where an inline one has \
             {SHARED_BYTES} in all"
        ));
    }
    if demands.local_bytes > LOCAL_BYTES {
        let bytes = demands.local_bytes;
        return Err(format!("has {bytes} bytes of local memory a thread, where an inline one has {LOCAL_BYTES}"));
    }
    let threads: u32 = launch.block.iter().product();
    if demands.most_threads.is_some_and(|most| threads > most)
        || demands.block.is_some_and(|block| block != launch.block)
    {
        return Err(format!("was not compiled for a block of {:?} threads", launch.block));
    }
    Ok(())
}
