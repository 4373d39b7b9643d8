//! The stand-ins are only useful if they catch what they claim to, so each rule is broken here on purpose.
#![cfg(target_os = "linux")]

mod compute;
mod layer;

fn driver_of(stand_in: &planelink_test_driver::StandIn) -> planelink_driver::Driver {
    // SAFETY: the stand-in is ours.
    unsafe { planelink_driver::Driver::open(None, stand_in.path()) }.unwrap()
}
