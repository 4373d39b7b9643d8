//! `planelink attach` on the player, with every frame that the display shows checked.

mod command;
mod gpu;
mod harm;
mod publish;
mod pytorch;
mod rig;
mod swapchains;
