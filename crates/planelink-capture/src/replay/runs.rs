//! Runs one launch again and again from its recorded inputs, and looks at what it leaves.

use std::time::Duration;

use planelink_driver::Function;

use super::gpu::Gpu;
use super::kernel;
use super::place::{Direction, Place};
use super::scene::Scene;
use crate::compare::Tally;
use crate::format::{BlobWriter, CHUNK_BYTES, Hash, Writer};
use crate::{Blob, Buffer, BufferDifference, Capture, Comparison, Launch, Result, Storage};

pub struct Runs<'a> {
    pub gpu: &'a Gpu,
    pub capture: &'a Capture,
    pub launch: &'a Launch,
    pub scene: &'a Scene<'a>,
    pub rules: &'a Comparison,
    /// The hashes of each chunk of each buffer: as it is restored, and as it is now.
    pub chunks: Vec<Vec<(Option<Hash>, Option<Hash>)>>,
}

/// What one run left.
pub struct Outcome {
    pub time: Duration,
    pub differences: Vec<BufferDifference>,
    /// Equal for runs that left the same bytes.
    pub fingerprint: Hash,
    /// Each buffer as stored, if there was a writer.
    pub stored: Vec<Option<Blob>>,
}

fn spans(buffer: &Buffer) -> impl Iterator<Item = (usize, u64, usize)> + use<> {
    let size = buffer.size;
    let offsets = (0..size).step_by(CHUNK_BYTES).enumerate();
    offsets.map(move |(index, offset)| (index, offset, (size - offset).min(CHUNK_BYTES as u64) as usize))
}

impl Runs<'_> {
    /// # Safety
    /// The kernel is sound with the launch's arguments and memory.
    pub unsafe fn once(&mut self, function: &Function, mut writer: Option<&mut Writer>) -> Result<Outcome> {
        self.restore()?;
        // SAFETY: by the caller.
        let time = unsafe { kernel::run(self.gpu, function, self.launch, &self.scene.arguments) }?;
        let (mut differences, mut stored, mut fingerprint) = (Vec::new(), Vec::new(), blake3::Hasher::new());
        for index in 0..self.launch.buffers.len() {
            let (difference, blob) = self.examine(index, writer.as_deref_mut())?;
            differences.extend(difference);
            stored.push(blob);
            self.chunks[index].iter().filter_map(|chunk| chunk.1).for_each(|hash| _ = fingerprint.update(&hash));
        }
        Ok(Outcome { time, differences, fingerprint: fingerprint.finalize().into(), stored })
    }

    fn download(&self, place: Place, offset: u64, size: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; size];
        // SAFETY: the scene made the place as large as its buffer.
        unsafe { place.copy(self.gpu, Direction::Download, offset, &mut bytes) }?;
        Ok(bytes)
    }

    /// Uploads the chunks that are not as they were before the launch.
    fn restore(&mut self) -> Result<()> {
        self.chunks.resize(self.launch.buffers.len(), Vec::new());
        for (which, (buffer, &place)) in self.launch.buffers.iter().zip(&self.scene.places).enumerate() {
            if matches!(place, Place::Absent) {
                continue;
            }
            for (index, offset, size) in spans(buffer) {
                if self.chunks[which].len() == index {
                    self.chunks[which].push((None, None));
                }
                if matches!(self.chunks[which][index], (Some(wanted), Some(now)) if wanted == now) {
                    continue;
                }
                let recorded = buffer.before.as_ref().map(|before| self.capture.chunk(before, index));
                let mut bytes = recorded.unwrap_or_else(|| Ok(vec![0; size]))?;
                if buffer.holds_addresses {
                    self.scene.relocation.apply(&mut bytes);
                }
                // A module's constants may be in memory that cannot be written.
                let is_global = matches!(buffer.storage, Storage::Global { .. });
                if !is_global || (buffer.before.is_some() && self.download(place, offset, size)? != bytes) {
                    // SAFETY: the scene made the place as large as its buffer.
                    unsafe { place.copy(self.gpu, Direction::Upload, offset, &mut bytes) }?;
                }
                self.chunks[which][index].0 = Some(blake3::hash(&bytes).into());
            }
        }
        Ok(())
    }

    fn examine(
        &mut self,
        which: usize,
        mut writer: Option<&mut Writer>,
    ) -> Result<(Option<BufferDifference>, Option<Blob>)> {
        let (capture, buffer, place) = (self.capture, &self.launch.buffers[which], self.scene.places[which]);
        if matches!(place, Place::Absent) {
            return Ok((None, None));
        }
        let relocation = Some(&self.scene.relocation).filter(|relocation| buffer.holds_addresses && relocation.moves());
        let inverse = relocation.map(|relocation| relocation.inverse());
        let (mut tally, mut blob) = (Tally::new(self.rules, buffer.size, buffer.shape()), BlobWriter::default());
        for (index, offset, size) in spans(buffer) {
            let mut bytes = self.download(place, offset, size)?;
            let hash = blake3::hash(&bytes).into();
            self.chunks[which][index].1 = Some(hash);
            match &buffer.after {
                Some(after) if capture.chunk_hash(after, index)? == hash => {}
                after => {
                    let expected = after.as_ref().map(|after| capture.chunk(after, index)).transpose()?;
                    // Pointers go back to their old values, but for words that are right as they are.
                    if let Some(inverse) = &inverse {
                        let mut old = bytes.clone();
                        inverse.apply(&mut old);
                        let same = expected.iter().flat_map(|expected| expected.chunks(8).zip(bytes.chunks(8)));
                        for (word, (expected, actual)) in old.chunks_mut(8).zip(same) {
                            if expected == actual {
                                word.copy_from_slice(actual);
                            }
                        }
                        bytes = old;
                    }
                    expected.iter().for_each(|expected| tally.add(offset, expected, &bytes));
                }
            }
            writer.iter_mut().try_for_each(|writer| blob.push(writer, &bytes))?;
        }
        let difference = tally.finish(buffer.after.iter().flat_map(|after| capture.read(after)))?;
        let difference =
            difference.map(|difference| BufferDifference { buffer: which, origin: buffer.origin.clone(), difference });
        Ok((difference, writer.map(|writer| blob.finish(writer)).transpose()?))
    }
}
