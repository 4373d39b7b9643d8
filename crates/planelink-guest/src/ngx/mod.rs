//! Answers the calls with which a game asks NGX for DLSS. docs/ngx.md says how it behaves.
//!
//! A game creates a feature, and then evaluates it into one of its command lists for each frame. A pass brings the
//! game's textures into one form, the work runs on those, and a plain picture is recorded wherever the work cannot be.
//! Recording is not running: what an evaluation needs stays with the list until that is reset.
//!
//! Linux serves Vulkan and Windows serves Direct3D 12. Three folders have a part for each, with the same items, and all
//! else is written once. Each module uses only those below it:
//!
//! | Module | Job |
//! |---|---|
//! | `exports` | The entry points, for each API |
//! | `registry`, `capabilities` | The game's devices and features; what it is told beforehand |
//! | `feature` | Finds the work, and records each evaluation |
//! | `device` | Follows the game's lists and submissions, for each API |
//! | `evaluation` | What a recorded evaluation does as its list is submitted or reset |
//! | `upscaler` | One frame through the work |
//! | `passes`, `request` | What the game asks for, and the passes that follow from it |
//! | `gpu` | Images, passes and our own submissions, for each API |
//! | `dispatch`, `parameters`, `code` | Plain data |

mod capabilities;
mod code;
mod device;
mod dispatch;
mod evaluation;
mod exports;
mod feature;
mod gpu;
mod parameters;
mod passes;
mod registry;
mod request;
mod upscaler;

use crate::{log::log_once, settings::PLAINLY_SCALED};

fn note_plain(why: impl std::fmt::Display) {
    log_once(format_args!("{why}; {PLAINLY_SCALED}"));
}

/// A failure of ours, after which the game gets a plain picture if that can be made.
type Fault = Box<dyn std::error::Error>;
