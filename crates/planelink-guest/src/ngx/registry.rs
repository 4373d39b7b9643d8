//! The devices that a game has initialised, and its features.
//!
//! NGX's calls name no device after the first, so this is one list for the process. A feature has its own lock, so
//! that several can be evaluated at once.

use std::sync::{Arc, Mutex};

use super::{code::Code, device::Device, feature::Feature, note_plain, request::Creation};
use crate::{
    report::Event,
    settings::{self, Settings},
    sync::lock,
    work::Engine,
};

/// `NVSDK_NGX_Handle`. None is freed or used again, so a stale one can be read and told from the others.
#[repr(C)]
pub struct Handle(u32);

struct Entry {
    device: Arc<Device>,
    features: Vec<(u32, Arc<Mutex<Feature>>)>,
    /// That of a released feature that published, so that its consumer stays for the next.
    spare_engine: Option<Engine>,
}

struct Registry {
    entries: Vec<Entry>,
    last_handle: u32,
}

static ALL: Mutex<Registry> = Mutex::new(Registry { entries: Vec::new(), last_handle: 0 });

pub fn check_initialised() -> Result<(), Code> {
    if lock(&ALL).entries.is_empty() { Err(Code::NOT_INITIALIZED) } else { Ok(()) }
}

/// Adds the device, unless `is_same` finds it there.
pub fn initialise(
    is_same: impl Fn(&Device) -> bool,
    open: impl FnOnce() -> Result<Arc<Device>, Code>,
) -> Result<(), Code> {
    Event::NgxStarted.tell();
    let entries = &mut lock(&ALL).entries;
    if !entries.iter().any(|entry| is_same(&entry.device)) {
        entries.push(Entry { device: open()?, features: Vec::new(), spare_engine: None });
    }
    Ok(())
}

/// Ends the chosen devices' features and threads. Returns whether nothing of ours can be using those devices still.
pub fn shut_down(is_chosen: impl Fn(&Device) -> bool) -> bool {
    let chosen = Vec::from_iter(lock(&ALL).entries.extract_if(.., |entry| is_chosen(&entry.device)));
    let mut is_unused = true;
    for Entry { device, features, spare_engine } in chosen {
        let engines =
            Vec::from_iter(features.iter().filter_map(|(_, feature)| lock(feature).release()).chain(spare_engine));
        is_unused &= device.close();
        engines.into_iter().for_each(|engine| is_unused &= engine.stop());
    }
    is_unused
}

/// The feature is for the device that `is_chosen` finds.
pub fn create(is_chosen: impl Fn(&Device) -> bool, creation: Creation) -> Result<&'static Handle, Code> {
    let Registry { entries, last_handle } = &mut *lock(&ALL);
    let index = entries.iter().position(|entry| is_chosen(&entry.device)).ok_or(Code::NOT_INITIALIZED)?;
    let entry = &mut entries[index];
    let engine =
        entry.spare_engine.take().or_else(|| settings::current().and_then(|_| Engine::new().map_err(note_plain).ok()));
    *last_handle += 1;
    entry.features.push((*last_handle, Arc::new(Mutex::new(Feature::new(entry.device.clone(), creation, engine)))));
    Ok(Box::leak(Box::new(Handle(*last_handle))))
}

pub fn find(handle: &Handle) -> Result<Arc<Mutex<Feature>>, Code> {
    let all = lock(&ALL);
    let found = all.entries.iter().flat_map(|entry| &entry.features).find(|(number, _)| *number == handle.0);
    found.map(|(_, feature)| feature.clone()).ok_or(Code::FEATURE_NOT_FOUND)
}

pub fn release(handle: &Handle) -> Result<(), Code> {
    let mut engine = lock(&*find(handle)?).release();
    let publishes = settings::current().is_some_and(Settings::publishes);
    let mut all = lock(&ALL);
    for entry in &mut all.entries {
        let was_here = entry.features.extract_if(.., |(number, _)| *number == handle.0).count() > 0;
        if was_here && publishes && !entry.spare_engine.as_ref().is_some_and(Engine::is_ready) {
            std::mem::swap(&mut entry.spare_engine, &mut engine);
        }
    }
    // Stopping an engine can take seconds.
    drop(all);
    drop(engine);
    Ok(())
}
