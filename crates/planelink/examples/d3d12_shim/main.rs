//! An upscaler shim inside a Direct3D 12 game, which hands it four textures in the middle of a command list.
//!
//! `shim.rs` is the part to copy. `game.rs` plays the game, and checks what comes out. For a game that does not help,
//! `planelink-guest` has the whole job.
//!
//!     cargo run -p planelink --features d3d12 --example d3d12_shim

#[cfg(windows)]
mod game;
#[cfg(windows)]
mod shim;

#[cfg(windows)]
fn main() -> Result<(), Box<dyn std::error::Error>> {
    game::play()
}

#[cfg(not(windows))]
fn main() -> Result<(), &'static str> {
    Err("this example is a Windows program; docs/d3d12.md says how to run it under Wine")
}
