//! `launch`, `capture`, `inspect`, `import`, `replay` and `diff`.

mod files;
mod folder;
#[cfg(target_os = "linux")]
mod gpu;
#[cfg(target_os = "linux")]
mod record;
#[cfg(target_os = "linux")]
mod replay;
#[cfg(target_os = "linux")]
mod rig;

/// The steps `add list global texture` of `programs/client.c`. It must never be made again.
const FIRST_VERSION: &[u8] = include_bytes!("../../../../planelink-capture/tests/readers/version-1.plcap");
