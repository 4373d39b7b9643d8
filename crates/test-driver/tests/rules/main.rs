//! The stand-ins are only useful if they catch what they claim to, so each rule is broken here on purpose.
#![cfg(target_os = "linux")]

mod compute;
mod layer;
