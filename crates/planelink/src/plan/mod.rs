//! What a frame is to do, and all that it touches. Both sides read it, and it names neither.

mod build;
mod cpu_code;
mod dispatch;
mod dispatch_layout;
mod frame;
mod inline;
mod kernel_frame;
mod launch;
mod module;
mod program;
mod scratch;
mod scratch_image;
mod signature;
mod staging;
mod step;
mod values;

pub(crate) use build::{Build, CPU_FOLDER};
pub(crate) use cpu_code::{CpuCode, CpuKernel, Threads};
pub use dispatch::Dispatch;
pub(crate) use dispatch_layout::{DispatchLayout, Given, GivenImage, UNIFORM_ALIGNMENT};
pub(crate) use frame::{FramePlan, KernelPlane, PlaneUse};
pub(crate) use inline::allow_inline;
pub use launch::{Argument, Launch, Variable};
pub(crate) use launch::{ArgumentKind, Grid};
pub(crate) use module::ModuleCode;
pub use module::{Builds, CpuKernels, KERNEL_HEADER, Module};
pub(crate) use program::{Call, Check, LoadedProgram, Piece, Program};
pub(crate) use scratch::{Placed, Runner};
pub use scratch::{Scratch, ScratchRange};
pub(crate) use scratch_image::ImageMemory;
pub use scratch_image::{Border, ScratchImage};
pub(crate) use staging::{Buffer, Placement, Staging, StagingKind};
pub use step::{Place, Step};
pub(crate) use step::{PlaceKind, StepKind};
pub(crate) use values::MOST_VALUE_BYTES;
pub use values::{Scalar, Value, ValueType, Values};
