//! Finds and saves all that a launch can reach, as a conservative garbage collector would: any word that is an
//! address in live memory, or the handle of a live texture, is taken to be one.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use planelink_hook_wire::{Kind, OBJECT_WORDS, RESOURCE_WORDS, SAMPLER_WORDS};
use rayon::prelude::*;

use super::hook::Hook;
use crate::error::refused;
use crate::format::{BlobWriter, CHUNK_BYTES, Writer};
use crate::relocate::SMALLEST_ADDRESS;
use crate::{Blob, Buffer, Error, Launch, Object, Origin, Reference, Resource, Result, Shape, Storage, Target};

/// Convolutions subtract their padding from a pointer ahead of time, which can put it this far before its buffer.
const NEAR_MISS: u64 = 1 << 20;
const SEGMENT: u64 = 2 << 20;
/// Where a device has addresses of its own, how far from a known one to look for others.
const NEIGHBOURHOOD: u64 = 1 << 36;

pub struct Reach<'a> {
    hook: Hook<'a>,
    launch: &'a mut Launch,
    /// Memory that the driver has told us of, by address: its size, its kind, and its buffer if it is reached.
    memory: BTreeMap<u64, (u64, Storage, Option<usize>)>,
    /// Drivers reserve device addresses in the process's own address space, so a word outside it is no pointer.
    mapped: Vec<Range<u64>>,
    foreign: Range<u64>,
    /// The descriptions of live objects, by handle. A texture and a surface may share one.
    live: BTreeMap<u64, Vec<[u64; OBJECT_WORDS]>>,
    objects: HashMap<u64, Option<usize>>,
    /// The first buffer of each array, by handle.
    arrays: HashMap<u64, usize>,
    /// The handle of each buffer that is a level of an array.
    levels: HashMap<usize, u64>,
}

impl<'a> Reach<'a> {
    /// Finds what the arguments and the module name directly.
    pub fn new(hook: Hook<'a>, launch: &'a mut Launch, variables: &[String], all_memory: bool) -> Result<Self> {
        let mut live = BTreeMap::<_, Vec<_>>::new();
        for object in hook.ask(Kind::Objects, &[])?.words.as_chunks::<OBJECT_WORDS>().0 {
            live.entry(object[0]).or_default().push(*object);
        }
        let mapped = mappings(&hook.ask(Kind::Mappings, &[]).map(|answer| answer.bytes).unwrap_or_default());
        let (memory, objects, arrays, levels) = Default::default();
        let mut reach = Self { hook, launch, memory, mapped, foreign: 0..0, live, objects, arrays, levels };

        let names: String = variables.iter().map(|name| format!("{name}\0")).collect();
        let places = hook.ask_with(Kind::Globals, &[], names.as_bytes())?.words;
        let globals: Vec<_> = variables.iter().zip(places.as_chunks::<2>().0).filter(|(_, at)| at[1] > 0).collect();
        for &(name, &[address, size]) in &globals {
            reach.remember(size, Storage::Global { address, name: name.clone() }, address);
        }
        reach.follow_arguments()?;
        for (name, &[address, _]) in globals {
            reach.buffer_at(address, || Origin::Global(name.clone()));
        }
        if all_memory {
            let mut all = hook.ask(Kind::Allocations, &[])?.words;
            reach.locate(all.iter().copied())?;
            all.retain(|&address| reach.holder(address).is_some());
            for (rank, address) in all.into_iter().enumerate() {
                reach.buffer_at(address, || Origin::Allocation(rank));
            }
        }
        Ok(reach)
    }

    fn follow_arguments(&mut self) -> Result<()> {
        let launch = &*self.launch;
        // Two neighbouring integers are no pointer, but a packed struct may hold one at any multiple of four.
        let offsets: Vec<u32> = match &launch.parameters {
            Some(all) => {
                all.iter().flat_map(|at| (at.offset..(at.offset + at.size).saturating_sub(7)).step_by(4)).collect()
            }
            None => (0..launch.arguments.len() as u32).step_by(8).collect(),
        };
        let words: Vec<_> = offsets.into_iter().filter_map(|offset| Some((offset, launch.word(offset)?))).collect();
        let ahead = |word: u64| word.checked_next_multiple_of(SEGMENT).filter(|start| start - word <= NEAR_MISS);
        let likely = words.iter().map(|word| word.1).filter(|word| (1 << 16..1 << 57).contains(word));
        self.locate(likely.flat_map(|word| [Some(word), Some(word - 1), ahead(word)]).flatten())?;

        let mut taken = 0;
        for (offset, word) in words {
            if offset < taken {
                continue;
            }
            let origin = || Origin::Argument(offset);
            let target = if self.live.contains_key(&word) && offset % 8 == 0 {
                self.object(word, &origin())?.map(Target::Object)
            } else {
                let near = [Some(word), word.checked_sub(1), ahead(word).filter(|_| offset % 8 == 0)];
                near.into_iter().flatten().find_map(|address| self.buffer_at(address, origin)).map(Target::Buffer)
            };
            if let Some(target) = target {
                self.launch.references.push(Reference { offset, target });
                taken = offset + 8;
            } else if self.is_mapped(word)
                && self.launch.parameters.iter().flatten().any(|at| (at.offset, at.size) == (offset, 8))
            {
                self.launch.notes.push(format!(
                    "the argument at byte {offset} is an address in the program that the driver does not know, so what \
                     it points to is missing"
                ));
            }
        }
        Ok(())
    }

    fn is_mapped(&self, address: u64) -> bool {
        self.mapped
            .get(self.mapped.partition_point(|range| range.end <= address))
            .is_some_and(|range| range.start <= address)
    }

    fn remember(&mut self, size: u64, storage: Storage, address: u64) {
        if !self.is_mapped(address) {
            let around = address.saturating_sub(NEIGHBOURHOOD)..address.saturating_add(NEIGHBOURHOOD);
            let known = if self.foreign.is_empty() { &around } else { &self.foreign };
            self.foreign = around.start.min(known.start)..around.end.max(known.end);
        }
        self.memory.entry(address).or_insert((size, storage, None));
    }

    /// The start of the known memory that holds an address.
    fn holder(&self, address: u64) -> Option<u64> {
        self.memory
            .range(..=address)
            .next_back()
            .filter(|(start, held)| address - **start < held.0)
            .map(|found| *found.0)
    }

    /// Asks the driver about the addresses that are not known yet.
    fn locate(&mut self, addresses: impl Iterator<Item = u64>) -> Result<()> {
        let mut unknown: Vec<_> = addresses.filter(|&address| self.holder(address).is_none()).collect();
        unknown.sort_unstable();
        unknown.dedup();
        if !unknown.is_empty() {
            for &[address, size, host] in self.hook.ask(Kind::Locate, &unknown)?.words.as_chunks().0 {
                self.remember(
                    size,
                    if host == 0 { Storage::Device { address } } else { Storage::Host { address } },
                    address,
                );
            }
        }
        Ok(())
    }

    fn buffer_at(&mut self, address: u64, origin: impl FnOnce() -> Origin) -> Option<usize> {
        let (size, storage, index) = self.memory.get_mut(&self.holder(address)?)?;
        let buffers = &mut self.launch.buffers;
        Some(*index.get_or_insert_with(|| {
            buffers.push(Buffer::new(origin(), storage.clone(), *size));
            buffers.len() - 1
        }))
    }

    /// Adds the textures and surfaces with a handle. One that cannot be saved is noted, since the word that led here
    /// may be a mere number.
    fn object(&mut self, handle: u64, origin: &Origin) -> Result<Option<usize>> {
        if let Some(&known) = self.objects.get(&handle) {
            return Ok(known);
        }
        let mut first = None;
        for words in self.live.get(&handle).cloned().unwrap_or_default() {
            let (head, rest) = words.split_at(3);
            let (resource, rest) = rest.split_at(RESOURCE_WORDS);
            let (sampler, view) = rest.split_at(SAMPLER_WORDS);
            match self.resource(resource, origin) {
                Ok(resource) => {
                    let (sampler, mut view) =
                        ((head[1] == 0).then(|| halves(sampler)), (head[2] != 0).then(|| halves(view)));
                    view.iter_mut().for_each(|padded| padded[1] = 0);
                    first.get_or_insert(self.launch.objects.len());
                    self.launch.objects.push(Object { handle, resource, sampler, view });
                }
                Err(why) => self.launch.notes.push(format!("the texture or surface {handle:#x} is missing: {why}")),
            }
        }
        self.objects.insert(handle, first);
        Ok(first)
    }

    fn resource(&mut self, words: &[u64], origin: &Origin) -> Result<Resource> {
        let (kind, place) = (words[0] as u32, words[1]);
        let mut shape = Shape { format: words[2] as u32, channels: (words[2] >> 32) as u32, ..Shape::default() };
        let pitch = match (kind, shape.block()) {
            (0 | 1, _) => return self.array(place, kind == 1, origin).map(Resource::Array),
            (2, Some((texel, _))) => {
                shape.width = words[3] / texel;
                words[3]
            }
            (3, Some(_)) => {
                (shape.width, shape.height) = (words[3], words[4]);
                words[5]
            }
            _ => return Err(refused!("its kind or format is not supported")),
        };
        self.locate([place].into_iter())?;
        let found = shape.rows().and_then(|_| self.buffer_at(place, || origin.clone()));
        found.map(|_| Resource::Linear { address: place, shape, pitch }).ok_or_else(|| refused!("its memory is gone"))
    }

    fn array(&mut self, handle: u64, mipmapped: bool, origin: &Origin) -> Result<usize> {
        if let Some(&known) = self.arrays.get(&handle) {
            return Ok(known);
        }
        let mut levels = Vec::new();
        let answer = self.hook.ask(Kind::Levels, &[handle, mipmapped.into()])?;
        for (level, &[array, width, height, depth, format, channels, flags]) in (0..).zip(answer.words.as_chunks().0) {
            let shape =
                Shape { width, height, depth, format: format as u32, channels: channels as u32, flags: flags as u32 };
            let size = shape.rows().ok_or_else(|| refused!("the array format {format:#x} is not supported"))?.size();
            let storage = Storage::Array { shape, level: mipmapped.then_some(level) };
            levels.push((array, Buffer::new(origin.clone(), storage, size)));
        }
        if levels.is_empty() {
            return Err(refused!("its array has no levels"));
        }
        let first = self.launch.buffers.len();
        for (array, buffer) in levels {
            self.levels.insert(self.launch.buffers.len(), array);
            self.launch.buffers.push(buffer);
        }
        self.arrays.insert(handle, first);
        Ok(first)
    }

    /// The offset and value of each word that may be an address or a handle.
    fn candidates(&self, start: u64, bytes: &[u8]) -> Vec<(u64, u64)> {
        let ends = [self.mapped.last().map_or(0, |last| last.end), self.foreign.end];
        let limit = ends.into_iter().chain(self.live.keys().next_back().map(|last| last + 1)).max().unwrap_or(0);
        let scan = |(index, chunk): (usize, &[u8])| {
            let mut found = Vec::new();
            for (at, word) in chunk.as_chunks().0.iter().enumerate() {
                let word = u64::from_le_bytes(*word);
                if word.wrapping_sub(1) < limit
                    && (self.live.contains_key(&word)
                        || (word >= SMALLEST_ADDRESS && (self.foreign.contains(&word) || self.is_mapped(word))))
                {
                    found.push((start + (index * CHUNK_BYTES + at * 8) as u64, word));
                }
            }
            found
        };
        bytes.par_chunks(CHUNK_BYTES).enumerate().flat_map_iter(scan).collect()
    }

    /// Stores a buffer, and gives the candidates in each piece to `found`.
    fn save(
        &self,
        index: usize,
        writer: &mut Writer,
        scratch: &mut Vec<u8>,
        mut found: impl FnMut(Vec<(u64, u64)>),
    ) -> Result<Blob> {
        let buffer = &self.launch.buffers[index];
        if let Some(rows) = buffer.shape().and_then(|shape| shape.rows()) {
            let mut blob = BlobWriter::default();
            self.hook.read_array(self.levels[&index], rows, scratch, |bytes| blob.push(writer, bytes))?;
            return blob.finish(writer);
        }
        let mut blob = Blob::EMPTY;
        self.hook.read(buffer.address().unwrap_or(0), buffer.size, scratch, |offset, bytes| {
            let (stored, candidates) =
                rayon::join(|| writer.extend(&mut blob, bytes), || self.candidates(offset, bytes));
            found(candidates);
            stored
        })?;
        Ok(blob)
    }

    /// Saves each buffer, and adds those that it points to.
    pub fn save_before(&mut self, writer: &mut Writer, scratch: &mut Vec<u8>) -> Result<()> {
        let mut index = 0;
        while index < self.launch.buffers.len() {
            // Allocations start on multiples of 256, so the first word to fall in each such span speaks for all.
            let mut leads = HashMap::new();
            let saved = self.save(index, writer, scratch, |found| {
                for (offset, word) in found {
                    let span =
                        if self.live.contains_key(&word) { word } else { self.holder(word).unwrap_or(word & !255) };
                    leads.entry(span).or_insert(offset);
                }
            });
            let buffer = &mut self.launch.buffers[index];
            match saved {
                Ok(blob) => buffer.before = Some(blob),
                Err(Error::Refused(why)) if !matches!(buffer.origin, Origin::Argument(_)) => {
                    self.launch.notes.push(format!("buffer {index} is missing: {why}"));
                }
                Err(error) => return Err(error),
            }
            let mut leads: Vec<_> = leads.into_iter().map(|(word, offset)| (offset, word)).collect();
            leads.sort_unstable();
            self.locate(leads.iter().map(|lead| lead.1).filter(|&word| word >= SMALLEST_ADDRESS))?;
            for (offset, word) in leads {
                let origin = Origin::Buffer(index, offset);
                let holds = match self.live.contains_key(&word) {
                    true => self.object(word, &origin)?.is_some(),
                    false => self.buffer_at(word, || origin).is_some(),
                };
                self.launch.buffers[index].holds_addresses |= holds;
            }
            index += 1;
        }
        Ok(())
    }

    pub fn save_after(&mut self, writer: &mut Writer, scratch: &mut Vec<u8>) -> Result<()> {
        for index in 0..self.launch.buffers.len() {
            if self.launch.buffers[index].before.is_some() {
                let mut holds = false;
                let known = |&(_, word): &(u64, u64)| self.holder(word).or(self.holder(word - 1)).is_some();
                let after = self.save(index, writer, scratch, |found| holds = holds || found.iter().any(known))?;
                let buffer = &mut self.launch.buffers[index];
                (buffer.after, buffer.holds_addresses) = (Some(after), buffer.holds_addresses || holds);
            }
        }
        Ok(())
    }
}

fn halves<const N: usize>(words: &[u64]) -> [u32; N] {
    std::array::from_fn(|index| (words[index / 2] >> (index % 2 * 32)) as u32)
}

/// The ranges of `/proc/self/maps`, rising, with neighbours joined.
fn mappings(text: &[u8]) -> Vec<Range<u64>> {
    let parse = |line: &str| {
        let (start, end) = line.split(' ').next()?.split_once('-')?;
        Some(u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?)
    };
    // The kernel's `vsyscall` page is at the very top, and would let every word past the quick test.
    crate::relocate::merge(String::from_utf8_lossy(text).lines().filter_map(parse).filter(|range| range.end < 1 << 57))
}
