//! Checks that a launch agrees with itself, so that no other code has to doubt an index or a size.

use crate::format::CHUNK_BYTES;
use crate::{Blob, Buffer, Launch, Origin, Resource, Storage, Summary, Target};

/// The largest module that is held in memory.
pub const MOST_MODULE_BYTES: u64 = 1 << 30;
pub const MOST_ARGUMENT_BYTES: usize = 1 << 16;
/// Far above any address, and far enough below 2⁶⁴ to round up from.
const ADDRESS_LIMIT: u64 = 1 << 63;

fn require(holds: bool, otherwise: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(otherwise) }
}

fn texts<'a>(all: impl IntoIterator<Item = &'a String>) -> Result<(), &'static str> {
    require(all.into_iter().all(|text| !text.contains(char::is_control)), "a name holds a control character")
}

pub fn blob(blob: &Blob) -> Result<(), &'static str> {
    require(blob.chunks.len() as u64 == blob.size.div_ceil(CHUNK_BYTES as u64), "a size disagrees with its data")
}

pub fn summary(summary: &Summary) -> Result<(), &'static str> {
    texts(summary.skipped.iter().flat_map(|skipped| [&skipped.kernel, &skipped.reason]).chain(&summary.stopped))
}

pub fn launch(launch: &Launch) -> Result<(), &'static str> {
    let Launch { kernel, api, compute_device, failure, obstacle, notes, arguments, buffers, objects, .. } = launch;
    texts([kernel, api].into_iter().chain(compute_device).chain(failure).chain(obstacle).chain(notes))?;
    // An exported command line would take it for an option.
    require(!kernel.is_empty() && !kernel.starts_with('-'), "the kernel's name is not a symbol")?;
    blob(&launch.module)?;
    require(launch.module.size <= MOST_MODULE_BYTES, "the module is larger than 1 GiB")?;
    require(arguments.len() <= MOST_ARGUMENT_BYTES, "the arguments are larger than 64 KiB")?;
    for parameter in launch.parameters.iter().flatten() {
        let end = u64::from(parameter.offset) + u64::from(parameter.size);
        require(end <= arguments.len() as u64, "a parameter lies outside the arguments")?;
    }
    let parameters = launch.parameters.as_deref().unwrap_or_default();
    require(parameters.len().max(launch.references.len()) <= MOST_ARGUMENT_BYTES, "there are too many parameters")?;
    require(parameters.windows(2).all(|two| two[0].offset + two[0].size <= two[1].offset), "parameters overlap")?;
    for attribute in launch.attributes.iter().chain(&launch.function_attributes) {
        require((1..=16).contains(&attribute.value.len()), "an attribute has the wrong size")?;
    }
    for reference in &launch.references {
        let exists = match reference.target {
            Target::Buffer(index) => buffers.get(index).is_some_and(|buffer| buffer.address().is_some()),
            Target::Object(index) => index < objects.len(),
        };
        require(exists && launch.word(reference.offset).is_some(), "an argument names something that is not there")?;
    }
    for index in 0..buffers.len() {
        buffer(&buffers[index], &buffers[..index])?;
    }
    for object in objects {
        let exists = match object.resource {
            Resource::Array(index) => matches!(
                buffers.get(index).map(|buffer| &buffer.storage),
                Some(Storage::Array { level: None | Some(0), .. })
            ),
            Resource::Linear { shape, .. } => shape.rows().is_some(),
        };
        require(exists, "a texture or surface shows memory that is not there")?;
    }
    Ok(())
}

fn buffer(buffer: &Buffer, earlier: &[Buffer]) -> Result<(), &'static str> {
    for side in [&buffer.before, &buffer.after].into_iter().flatten() {
        blob(side)?;
        require(side.size == buffer.size, "a buffer's size disagrees with its data")?;
    }
    match &buffer.origin {
        Origin::Buffer(parent, _) => require(*parent < earlier.len(), "a buffer is reached from a later one")?,
        Origin::Global(name) => texts([name])?,
        Origin::Argument(_) | Origin::Allocation(_) => {}
    }
    let end = buffer.address().unwrap_or(0).saturating_add(buffer.size);
    require(end < ADDRESS_LIMIT, "a buffer lies outside the address space")?;
    match &buffer.storage {
        Storage::Global { name, .. } => texts([name]),
        Storage::Array { shape, level } => {
            require(shape.rows().is_some_and(|rows| rows.size() == buffer.size), "an array's shape is not its size")?;
            let previous = earlier.last().and_then(|buffer| match buffer.storage {
                Storage::Array { level, .. } => level,
                _ => None,
            });
            require(level.is_none_or(|level| level == 0 || previous == Some(level - 1)), "a mip level is out of order")
        }
        Storage::Device { .. } | Storage::Host { .. } => Ok(()),
    }
}
