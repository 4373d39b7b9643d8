//! Plays the game with our library in place of NGX. The tests in `wine` need `scripts/test ngx`.

#![cfg(target_os = "linux")]

mod anywhere;
mod conventions;
mod footage;
mod gpu;
mod harm;
mod lists;
mod proton;
mod rig;
mod work;

/// Defines a test of each function on Vulkan, and an ignored one on Direct3D 12.
#[macro_export]
macro_rules! on_both {
    ($($name:ident),* $(,)?) => {
        mod vulkan {
            $(#[test] fn $name() { super::$name($crate::rig::Api::Vulkan) })*
        }
        mod wine {
            $(#[test] #[ignore = "needs Wine"] fn $name() { super::$name($crate::rig::Api::D3d12) })*
        }
    };
}
