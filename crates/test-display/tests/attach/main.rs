//! `planelink attach` on the player, with every frame that the display shows checked.

#![cfg(target_os = "linux")]

mod command;
mod gpu;
mod harm;
mod publish;
mod pytorch;
mod rig;
mod swapchains;
